"""The action `edit`."""
