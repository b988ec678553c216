"""The files that record a run: writing them, and reading them back."""
