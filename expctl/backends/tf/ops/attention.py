"""Attention. A rewrite gives it each record's memory as one value, so it also works in loops."""

from math import sqrt

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.ops import fused
from expctl.backends.tf.values import Value


@lowering(fused.memory)
def memory(site: Site, x: tf.Tensor) -> tf.Tensor:
    """A sequence as [records, longest, size]; softmax needs one step even if all are empty."""
    layout = site.layout_of(0)
    return layout.padded(x, tf.maximum(layout.longest, 1))


@lowering(fused.memory_length, sparse=True)
def memory_length(site: Site, _x: Value) -> tf.Tensor:
    return tf.cast(site.layout_of(0).lengths, site.dtype)


@lowering(aligned=False)
def attend(
    site: Site,
    query: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    length: tf.Tensor,
    *position: tf.Tensor,
    heads: int,
    causal: bool,
) -> tf.Tensor:
    whole = site.node.is_sequence and not site.frame.stepping
    visible = site.layout.spread(length) if whole else length
    if causal:
        visible = tf.minimum(visible, position[0] + 1)
    query, visible = (
        site.layout.padded(x) if whole else tf.expand_dims(x, 1)
        for x in (site.filled(query), visible)
    )

    def by_head(x: tf.Tensor) -> tf.Tensor:
        split = tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], heads, x.shape[-1] // heads])
        return tf.transpose(split, [0, 2, 1, 3])

    product = site.frame.numerics.product
    scores = product(tf.matmul, by_head(query), tf.linalg.matrix_transpose(by_head(keys)))
    seen = tf.cast(tf.range(tf.shape(keys)[1]), site.dtype) < visible[:, None, :, None]
    scores = tf.where(seen, scores / sqrt(query.shape[-1] // heads), site.dtype.min)
    mixed = tf.transpose(product(tf.matmul, tf.nn.softmax(scores), by_head(values)), [0, 2, 1, 3])
    joined = tf.reshape(mixed, [tf.shape(query)[0], tf.shape(query)[1], values.shape[-1]])
    return site.layout.unpadded(joined) if whole else joined[:, 0]
