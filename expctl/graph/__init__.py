"""Networks as plain values: expressions, ops, layers and the model file."""

from expctl.graph import layers, ops

__all__ = ["layers", "ops"]
