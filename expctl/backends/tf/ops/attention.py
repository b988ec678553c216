"""Attention. A rewrite gives it each record's memory as one value, so it also works in loops."""

from math import sqrt

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.ops import fused
from expctl.backends.tf.randomness import Key, as_uniform, step_seeds
from expctl.backends.tf.values import Value


@lowering(fused.memory)
def memory(site: Site, x: tf.Tensor) -> tf.Tensor:
    """A sequence as [records, longest, size]; softmax needs one step even if all are empty."""
    layout = site.layout_of(0)
    return layout.padded(x, tf.maximum(layout.longest, 1))


@lowering(fused.memory_length, sparse=True)
def memory_length(site: Site, _x: Value) -> tf.Tensor:
    return tf.cast(site.layout_of(0).lengths, site.dtype)


@lowering("attend", fused.attend_dropping, aligned=False)
def attend(
    site: Site,
    query: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    length: tf.Tensor,
    *position: tf.Tensor,
    heads: int,
    causal: bool,
    kv_heads: int | None,
    window: int | None,
    dropout: float,
    key: Key | None = None,
    **_mode: bool,
) -> tf.Tensor:
    whole, shared = site.node.is_sequence and not site.frame.stepping, kv_heads or heads

    def by_record(x: tf.Tensor) -> tf.Tensor:
        return site.layout.padded(x) if whole else tf.expand_dims(x, 1)

    length = site.layout.spread(length) if whole else length
    stop = tf.minimum(length, position[0] + 1) if causal else length
    start = position[0] + 1 - window if window else None
    steps = tf.range(tf.shape(keys)[1])
    seen = tf.cast(steps, site.dtype) < by_record(stop)[:, None, :, None]
    if start is not None:
        seen &= tf.cast(steps, site.dtype) >= by_record(start)[:, None, :, None]
    query, keys = _by_head(by_record(site.filled(query)), heads), _by_head(keys, shared)
    scores = _grouped_product(site, query, tf.linalg.matrix_transpose(keys))
    weights = tf.nn.softmax(tf.where(seen, scores / sqrt(query.shape[-1]), site.dtype.min))
    if key:
        bits = _by_head(by_record(tf.bitcast(key.bits(heads), tf.int32)), heads)
        draws = as_uniform(step_seeds(tf.bitcast(bits, tf.uint32), steps), site.dtype)
        weights *= tf.cast(draws >= dropout, site.dtype) / (1 - dropout)
    mixed = tf.transpose(_grouped_product(site, weights, _by_head(values, shared)), [0, 2, 1, 3])
    joined = tf.reshape(mixed, [tf.shape(mixed)[0], tf.shape(mixed)[1], site.node.size])
    joined = site.layout.unpadded(joined) if whole else joined[:, 0]
    # A window beyond the end of a shorter memory sees nothing.
    return joined if start is None else joined * tf.cast(start < stop, site.dtype)[:, None]


def _by_head(x: tf.Tensor, heads: int) -> tf.Tensor:
    """[records, steps, size] as [records, heads, steps, size / heads]."""
    split = tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], heads, x.shape[-1] // heads])
    return tf.transpose(split, [0, 2, 1, 3])


def _grouped_product(site: Site, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """a @ b in each head, where adjacent heads of a share one of b, which is not copied."""
    product, heads, shared = site.frame.numerics.product, a.shape[1], b.shape[1]
    if heads == shared:
        return product(tf.matmul, a, b)
    records, _, steps, inner = tf.unstack(tf.shape(a))
    stacked = tf.reshape(a, [records, shared, heads // shared * steps, inner])
    columns = b.shape[-1] or tf.shape(b)[-1]
    return tf.reshape(product(tf.matmul, stacked, b), [records, heads, steps, columns])
