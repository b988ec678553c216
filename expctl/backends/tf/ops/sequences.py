"""Ops over whole sequences."""

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.values import Axis, Sparse, Value, dense, map_rows, per_row, take


@lowering("first", "last", sparse=True)
def end(site: Site, x: Value) -> Value:
    axis = site.axis_of(0)
    return take(x, axis.starts if site.node.op == "first" else axis.ends - 1, axis.lengths > 0)


@lowering("sequence_sum", "sequence_mean", sparse=True)
def total(site: Site, x: Value) -> Value:
    axis = site.axis_of(0)

    def scaled(sums: tf.Tensor) -> tf.Tensor:
        steps = per_row(tf.cast(tf.maximum(axis.lengths, 1), sums.dtype), sums)
        return sums / steps if site.node.op == "sequence_mean" else sums

    if not isinstance(x, Sparse):
        return scaled(axis.sum(x))
    width = axis.longest * tf.shape(x.indices)[1]
    indices, values = (
        tf.reshape(axis.padded(p), [axis.records, width]) for p in (x.indices, x.values)
    )
    return Sparse(indices, scaled(values), x.shape)


def _largest(axis: Axis, x: tf.Tensor) -> tf.Tensor:
    return tf.math.unsorted_segment_max(x, axis.record, axis.records)


@lowering()
def sequence_max(site: Site, x: tf.Tensor) -> tf.Tensor:
    axis = site.axis_of(0)
    return tf.where(per_row(axis.lengths > 0, x), _largest(axis, x), 0)


@lowering()
def sequence_softmax(site: Site, x: tf.Tensor) -> tf.Tensor:
    axis = site.axis
    raised = tf.exp(x - tf.stop_gradient(take(_largest(axis, x), axis.record)))
    return raised / take(axis.sum(raised), axis.record)


@lowering(sparse=True)
def sequence_reverse(site: Site, x: Value) -> Value:
    return take(x, site.axis.rows + site.axis.remaining - site.axis.position)


@lowering("is_first", "is_last", "sequence_position", sparse=True)
def place(site: Site, _x: Value) -> tf.Tensor:
    axis, windows = site.axis, site.frame.windows
    position, ends = axis.position, tf.equal(axis.remaining, 0)
    if windows:
        position += tf.gather(windows.begins, axis.record)
        ends &= ~tf.gather(windows.continues, axis.record)
    found = {"is_first": tf.equal(position, 0), "is_last": ends, "sequence_position": position}
    return tf.cast(found[site.node.op], site.dtype)


@lowering(sparse=True)
def broadcast_as(site: Site, x: Value, _sequence: Value) -> Value:
    return map_rows(site.filled, x)


@lowering(sparse=True)
def sequence_slice(site: Site, x: Value, begin: int, end: int | None) -> Value:
    whole = site.axis_of(0)

    def clipped(bound: int) -> tf.Tensor:
        return tf.clip_by_value(
            whole.lengths + bound if bound < 0 else tf.fill([whole.records], bound),
            0,
            whole.lengths,
        )

    first, stop = clipped(begin), whole.lengths if end is None else clipped(end)
    axis = _new_axis(site, tf.maximum(stop - first, 0))
    return take(x, tf.gather(whole.starts + first, axis.record) + axis.position)


def _new_axis(site: Site, lengths: tf.Tensor) -> Axis:
    if site.node.axis not in site.frame.axes:
        site.frame.axes[site.node.axis] = Axis(lengths)
    return site.axis


def _holds(condition: Value) -> tf.Tensor:
    return tf.not_equal(tf.reshape(dense(condition), [-1]), 0)


@lowering(sparse=True, aligned=False)
def sequence_gather(site: Site, x: Value, condition: Value) -> Value:
    whole, holds = site.axis_of(1), _holds(condition)
    _new_axis(site, whole.sum(tf.cast(holds, tf.int32)))
    if site.inputs[0].is_sequence:
        return take(x, tf.where(holds)[:, 0])
    return map_rows(site.filled, site.aligned(0, x))


@lowering(sparse=True)
def sequence_scatter(site: Site, x: Value, condition: Value) -> Value:
    holds = _holds(condition)
    counted = tf.cast(holds, tf.int32)
    fits = tf.equal(site.axis.sum(counted), site.axis_of(0).lengths)
    message = "sequence_scatter needs as many steps as its condition has that are not 0"
    with site.require(fits, message):
        return take(x, tf.cumsum(counted, exclusive=True), holds)
