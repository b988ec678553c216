"""Random draws, and the augmentation that is no composition of other ops."""

from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.randomness import Key
from expctl.backends.tf.values import Value, row_count, take


@lowering("draw", "draw_along", aligned=False, sparse=True)
def draw(site: Site, *_x: Value, normal: bool, key: Key, **_attrs: Any) -> tf.Tensor:
    return (key.normal if normal else key.uniform)(site.node.known_shape)


@lowering()
def random_crop(site: Site, x: tf.Tensor, pad: int, key: Key, **_mode: bool) -> tf.Tensor:
    corner = tf.minimum(tf.cast(key.uniform((2,)) * (2 * pad + 1), tf.int32), 2 * pad)
    padded = tf.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)][: x.shape.rank])
    height, width, *channels = padded.shape[1:]
    down, across = (corner[:, at, None] + tf.range(x.shape[at + 1]) for at in (0, 1))
    lines = down + height * tf.range(row_count(x))[:, None]
    pixels = lines[:, :, None] * width + across[:, None]
    return tf.ensure_shape(take(tf.reshape(padded, [-1, *channels]), pixels), x.shape)
