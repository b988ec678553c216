"""Sequences that a model produces, and the searches that choose their tokens."""
