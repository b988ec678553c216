"""Scoring a model on a data set, and how certain its scores are."""
