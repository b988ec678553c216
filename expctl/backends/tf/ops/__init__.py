"""One lowering for each primitive op. Importing them registers them."""

from expctl.backends.tf.ops import (
    alignment,
    attention,
    axes,
    criteria,
    delays,
    elementwise,
    images,
    sequences,
    shapes,
    stateful,
)

__all__ = [
    "alignment",
    "attention",
    "axes",
    "criteria",
    "delays",
    "elementwise",
    "images",
    "sequences",
    "shapes",
    "stateful",
]
