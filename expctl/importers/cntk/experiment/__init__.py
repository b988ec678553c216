"""The rest of a config: commands, readers and SGD."""
