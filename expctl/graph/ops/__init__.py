"""The built-in ops, each a signature with its traits. Importing them registers them."""

from expctl.graph.ops import (
    axes,
    contraction,
    criteria,
    elementwise,
    images,
    leaves,
    sequences,
    shapes,
    stateful,
)

__all__ = [
    "axes",
    "contraction",
    "criteria",
    "elementwise",
    "images",
    "leaves",
    "sequences",
    "shapes",
    "stateful",
]
