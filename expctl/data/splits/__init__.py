"""Data sets that are carved out of one file, and keeping them apart from what a model saw."""
