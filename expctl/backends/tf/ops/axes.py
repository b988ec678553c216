"""Ops along an axis of the sample."""

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.values import sample_axes, shaped
from expctl.graph.ops import axes as ops
from expctl.graph.ops.axes import Axes

_REDUCTIONS = {
    ops.reduce_sum: tf.reduce_sum,
    ops.reduce_mean: tf.reduce_mean,
    ops.reduce_max: tf.reduce_max,
    ops.reduce_min: tf.reduce_min,
    ops.reduce_prod: tf.reduce_prod,
    ops.reduce_log_sum_exp: tf.reduce_logsumexp,
}


def row_axis(x: tf.Tensor, axis: int) -> int:
    """An axis of the sample as an axis of the value."""
    return int(axis % (x.shape.rank - 1) + 1)


def first_largest(x: tf.Tensor, axis: int = -1) -> tf.Tensor:
    return tf.argmax(x, axis, output_type=tf.int32)


@lowering()
def softmax(_site: Site, x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.nn.softmax(x, row_axis(x, axis))


@lowering()
def log_softmax(_site: Site, x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.nn.log_softmax(x, row_axis(x, axis))


@lowering()
def hardmax(_site: Site, x: tf.Tensor, axis: int) -> tf.Tensor:
    at = row_axis(x, axis)
    return tf.one_hot(first_largest(x, at), x.shape[at], axis=at, dtype=x.dtype)


@lowering()
def cumsum(_site: Site, x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.cumsum(x, row_axis(x, axis))


@lowering(*_REDUCTIONS)
def reduction(site: Site, x: tf.Tensor, axis: Axes, keepdims: bool) -> tf.Tensor:
    listed = [axis] if isinstance(axis, int) else axis
    axes = sample_axes(x) if listed is None else [row_axis(x, each) for each in listed]
    return _REDUCTIONS[site.node.definition](x, axes, keepdims) if axes else x


@lowering(ops.argmax, ops.argmin)
def position(site: Site, x: tf.Tensor, axis: int | None, keepdims: bool) -> tf.Tensor:
    x = shaped(x, (site.inputs[0].size,)) if axis is None else x
    found = first_largest(x if site.node.is_a(ops.argmax) else -x, row_axis(x, axis or 0))
    return shaped(tf.cast(found, x.dtype), site.node.known_shape)
