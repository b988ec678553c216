"""The built-in ops, each a signature with its traits. Importing them registers them."""

from expctl.graph.ops import (
    axes,
    criteria,
    elementwise,
    images,
    leaves,
    sequences,
    shapes,
    stateful,
)

__all__ = ["axes", "criteria", "elementwise", "images", "leaves", "sequences", "shapes", "stateful"]
