"""Dropout and batch normalisation."""

from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.randomness import Key
from expctl.backends.tf.values import Value, per_row, row_count, shaped, with_rank
from expctl.core.streams import Array

_LOADED_SAMPLES = 5000
"""The weight of loaded statistics that have no count, in an average over all samples."""


@lowering(aligned=False, sparse=True)
def dropout_mask(site: Site, _x: Value, rate: float | None, key: Key, **_mode: bool) -> tf.Tensor:
    assert site.frame.training is not None
    share = site.frame.training.dropout_rate if rate is None else site.constant(rate)
    return tf.cast(key.uniform(site.node.known_shape) >= share, site.dtype) / (1 - share)


@lowering()
def batch_normalize(
    site: Site,
    x: tf.Tensor,
    scale: tf.Tensor,
    bias: tf.Tensor,
    mean: tf.Tensor,
    variance: tf.Tensor,
    _count: tf.Tensor,
    time_constant: float,
    epsilon: float,
    learning: bool = False,
) -> tf.Tensor:
    """x by its running statistics, or with `learning`, which a rewrite sets, by the minibatch's.

    A single value has none, so it goes by the running ones and leaves them as they are.
    """
    rank = x.shape.rank - 1
    factor = scale * tf.math.rsqrt(variance + epsilon)
    by_running = x * with_rank(factor, rank) + with_rank(bias - mean * factor, rank)
    if not learning:
        return by_running
    channels, mask = site.inputs[3].size, site.frame.mask_of(site.node.axis)
    flat = shaped(x, (site.node.size // channels, channels))
    rows = tf.cast(row_count(x), x.dtype) if mask is None else tf.reduce_sum(mask)
    count = tf.maximum(rows, 1) * flat.shape[1]
    scale, bias = tf.reshape(scale, [-1]), tf.reshape(bias, [-1])
    if rank == 3 and x.dtype == tf.float32 and not (site.frame.compiled or site.node.is_sequence):
        y, mean, unbiased = _fused(flat, scale, bias, epsilon)
    else:
        y, mean, variance = _normalized(flat, scale, bias, mask, count, epsilon)
        unbiased = variance * count / tf.maximum(count - 1, 1)
    y = shaped(y, site.node.known_shape)
    if flat.shape[1] == 1:
        y, rows = tf.where(rows > 1, y, by_running), tf.where(rows > 1, rows, 0)
    moments = tf.concat([tf.ones([1], x.dtype), mean, unbiased], 0)
    site.frame.statistics[site.node.name] = tf.stop_gradient(rows * moments)
    return y


def _fused(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> Any:
    """`_normalized` as one kernel, for images outside XLA. Its variance is the unbiased one."""
    image, unused = tf.expand_dims(x, 2), tf.zeros([0])
    return tf.raw_ops.FusedBatchNormV3(
        x=image, scale=scale, offset=bias, mean=unused, variance=unused, epsilon=epsilon
    )[:3]


def _normalized(
    x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, mask: Any, count: tf.Tensor, epsilon: float
) -> Any:
    """[rows, places, channels] normalised per channel, with its mean and variance."""

    def average(values: tf.Tensor) -> tf.Tensor:
        counted = values if mask is None else values * per_row(mask, values)
        return tf.reduce_sum(counted, [0, 1]) / count

    mean = average(x)
    centred = x - mean
    variance = average(tf.square(centred))
    return centred * (scale * tf.math.rsqrt(variance + epsilon)) + bias, mean, variance


def first_count(mean: Array, variance: Array, count: Array) -> Array:
    """The count to start training with. At 0, the first minibatch replaces the statistics.

    So those that were loaded without their count are given one.
    """
    blank = not mean.any() and (not variance.any() or (variance == 1).all())
    return count if count > 0 or blank else np.full_like(count, _LOADED_SAMPLES)


def running_statistics(
    moments: tf.Tensor, buffers: list[tf.Tensor], time_constant: float
) -> list[tf.Tensor]:
    """The next mean, variance and count, from the moments that `batch_normalize` collected."""
    mean, variance, seen = buffers
    rows, size = moments[0], prod(mean.shape)
    if time_constant < 0:
        share = tf.math.divide_no_nan(rows, rows + seen)
    else:
        decayed = 1 - tf.exp(-rows / time_constant) if time_constant else tf.sign(rows)
        share = tf.where(seen > 0, decayed, tf.sign(rows))
    latest = tf.split(moments[1:] / tf.maximum(rows, 1), [size, size])
    moved = [
        old + share * (tf.reshape(new, old.shape) - old)
        for old, new in zip((mean, variance), latest, strict=True)
    ]
    return [*moved, seen + rows]
