"""The primitive ops, each a signature with its shape rule."""
