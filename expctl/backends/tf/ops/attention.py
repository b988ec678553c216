"""Attention. A rewrite gives it each record's memory as one value, so it also works in loops."""

from functools import partial, reduce
from math import sqrt
from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.ops import fused
from expctl.backends.tf.randomness import Key, as_uniform, step_seeds
from expctl.backends.tf.values import Value, sizes


@lowering(fused.memory)
def memory(site: Site, x: tf.Tensor, heads: int) -> tf.Tensor:
    """A sequence as [records, heads, steps, size / heads]."""
    return site.layout_of(0).by_head(x, heads)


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
    window: int | None,
    dropout: float,
    own_axis: bool,
    key: Key | None = None,
    **_others: Any,
) -> tf.Tensor:
    whole = site.node.is_sequence and not site.frame.stepping

    def by_head(x: tf.Tensor) -> tf.Tensor:
        if whole:
            return site.layout.by_head(x, heads)
        return tf.reshape(x, [-1, heads, 1, x.shape[1] // heads])

    query = by_head(site.filled(query) / sqrt(keys.shape[-1]))
    steps, conditions = tf.range(sizes(keys)[2]), []
    # A step that sees only earlier ones of its own sequence needs no mask for each record.
    if not (causal and own_axis):
        conditions.append(steps < _whole_numbers(length))
    if causal:
        now = tf.range(site.layout.padding_length)[:, None] if whole else _whole_numbers(*position)
        conditions += [steps <= now, steps > now - window] if window else [steps <= now]
    unseen = tf.where(reduce(tf.logical_and, conditions), site.constant(0), site.dtype.min / 2)
    weights = tf.nn.softmax(_grouped_product(site, query, keys, transpose_b=True) + unseen)
    if key:
        bits = tf.bitcast(by_head(tf.bitcast(key.bits(heads), tf.int32)), tf.uint32)
        draws = as_uniform(step_seeds(bits, steps), site.dtype)
        weights *= tf.cast(draws >= dropout, site.dtype) / (1 - dropout)
    mixed = _grouped_product(site, weights, values, transpose_b=False)
    joined = site.layout.joined_heads(mixed) if whole else tf.reshape(mixed, [-1, site.node.size])
    if not window or own_axis:
        return joined
    # A window beyond the end of a shorter memory sees nothing.
    length = site.layout.spread(length) if whole else length
    return joined * tf.cast(position[0] + 1 - window < length, site.dtype)[:, None]


def _whole_numbers(x: tf.Tensor) -> tf.Tensor:
    """A number for each record, shaped to broadcast over its heads, queries and keys."""
    return tf.reshape(tf.cast(x, tf.int32), [-1, 1, 1, 1])


def _grouped_product(site: Site, a: tf.Tensor, b: tf.Tensor, *, transpose_b: bool) -> tf.Tensor:
    """a @ b in each head, where adjacent heads of a share one of b, which is not copied."""
    times = partial(site.frame.numerics.product, partial(tf.matmul, transpose_b=transpose_b))
    heads, shared = a.shape[1], b.shape[1]
    if heads == shared:
        return times(a, b)
    records, _, steps, inner = sizes(a)
    mixed = times(tf.reshape(a, [records, shared, heads // shared * steps, inner]), b)
    return tf.reshape(mixed, [records, heads, steps, sizes(mixed)[-1]])
