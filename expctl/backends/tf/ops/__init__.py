"""The lowerings of the built-in ops. Importing them registers them."""

from expctl.backends.tf.ops import (
    alignment,
    attention,
    axes,
    criteria,
    delays,
    elementwise,
    images,
    minibatch,
    randomness,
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
    "minibatch",
    "randomness",
    "sequences",
    "shapes",
    "stateful",
]
