"""Ops across the records of a minibatch, among which the copies that fill it up do not count."""

from functools import partial

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.values import Value, row_count, shaped, take

_SHORTEST_SQUARED = 1e-16


@lowering(sparse=True)
def partner(site: Site, x: Value) -> Value:
    rows, mask = row_count(x), site.frame.mask
    real = rows if mask is None else tf.cast(tf.reduce_sum(mask), tf.int32)
    return take(x, tf.minimum(tf.range(rows) + 1, real) % tf.maximum(real, 1))


@lowering()
def contrastive(site: Site, a: tf.Tensor, b: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
    a, b = (
        tf.math.l2_normalize(shaped(x, (site.inputs[0].size,)), 1, _SHORTEST_SQUARED)
        for x in (a, b)
    )
    cosines = site.frame.numerics.product(partial(tf.matmul, transpose_b=True), a, b)
    scores = others = cosines / tf.reshape(temperature, [])
    if site.frame.mask is not None:
        others = tf.where(site.frame.mask > 0, scores, site.dtype.min)
    return tf.reduce_logsumexp(others, 1) - tf.linalg.diag_part(scores)
