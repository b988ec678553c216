"""Scores of a whole data set, in NumPy. Importing the package registers the built-in ones."""

from expctl.metrics import counts, probabilities, ranking, regression, spans

__all__ = ["counts", "probabilities", "ranking", "regression", "spans"]
