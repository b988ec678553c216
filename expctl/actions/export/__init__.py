"""The action `export`."""
