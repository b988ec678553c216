"""The action `write`."""
