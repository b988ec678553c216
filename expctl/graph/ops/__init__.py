"""The built-in ops, each a signature with its traits. Importing them registers them."""

from expctl.graph.ops import (
    attention,
    axes,
    contraction,
    criteria,
    elementwise,
    images,
    leaves,
    minibatch,
    randomness,
    sequences,
    shapes,
    stateful,
)

__all__ = [
    "attention",
    "axes",
    "contraction",
    "criteria",
    "elementwise",
    "images",
    "leaves",
    "minibatch",
    "randomness",
    "sequences",
    "shapes",
    "stateful",
]
