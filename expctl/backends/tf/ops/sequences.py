"""Ops over whole sequences."""

from dataclasses import replace

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.scatters import segment_sum
from expctl.backends.tf.values import Sparse, Value, dense, map_rows, per_row, sizes, take
from expctl.graph.ops.sequences import StepPadding, padded_by


@lowering(sparse=True)
def first(site: Site, x: Value) -> Value:
    return site.layout_of(0).at(x, 0)


@lowering(sparse=True)
def last(site: Site, x: Value) -> Value:
    layout = site.layout_of(0)
    return layout.at(x, layout.lengths - 1)


@lowering(sparse=True)
def sequence_sum(site: Site, x: Value) -> Value:
    return _summed(site.layout_of(0), x)


@lowering(sparse=True)
def sequence_mean(site: Site, x: Value) -> Value:
    layout = site.layout_of(0)
    sums, steps = _summed(layout, x), tf.cast(tf.maximum(layout.lengths, 1), site.dtype)
    if isinstance(sums, Sparse):
        return replace(sums, values=sums.values / per_row(steps, sums.values))
    return sums / per_row(steps, sums)


def _summed(layout: Layout, x: Value) -> Value:
    if not isinstance(x, Sparse):
        return layout.sum(x)
    shape = [layout.records, layout.longest * sizes(x.indices)[1]]
    return map_rows(lambda part: tf.reshape(layout.padded(part), shape), x)


@lowering()
def sequence_max(site: Site, x: tf.Tensor) -> tf.Tensor:
    layout = site.layout_of(0)
    return tf.where(per_row(layout.lengths > 0, x), layout.max(x), 0)


@lowering()
def sequence_softmax(site: Site, x: tf.Tensor) -> tf.Tensor:
    layout = site.layout
    raised = tf.exp(x - tf.stop_gradient(layout.spread(layout.max(x))))
    return raised / layout.spread(layout.sum(raised))


@lowering(sparse=True)
def sequence_reverse(site: Site, x: Value) -> Value:
    layout = site.layout
    return take(x, layout.row(layout.record, layout.remaining))


@lowering(sparse=True)
def sequence_position(site: Site, _x: Value) -> tf.Tensor:
    return tf.cast(site.frame.positions(site.node.axis), site.dtype)


@lowering(sparse=True)
def is_first(site: Site, _x: Value) -> tf.Tensor:
    return tf.cast(tf.equal(site.frame.positions(site.node.axis), 0), site.dtype)


@lowering(sparse=True)
def is_last(site: Site, _x: Value) -> tf.Tensor:
    ends = tf.equal(site.layout.remaining, 0)
    if windows := site.frame.windows:
        ends &= tf.logical_not(site.layout.spread(windows.continues))
    return tf.cast(ends, site.dtype)


@lowering(sparse=True)
def broadcast_as(site: Site, x: Value, _sequence: Value) -> Value:
    return map_rows(site.filled, x)


@lowering(sparse=True)
def sequence_slice(site: Site, x: Value, begin: int, end: int | None) -> Value:
    whole = site.layout_of(0)

    def clipped(bound: int) -> tf.Tensor:
        return tf.clip_by_value(
            whole.lengths + bound if bound < 0 else tf.fill([whole.records], bound),
            0,
            whole.lengths,
        )

    start, stop = clipped(begin), whole.lengths if end is None else clipped(end)
    part = _new_layout(site, whole, tf.maximum(stop - start, 0))
    return take(x, whole.row(part.record, part.spread(start) + part.position))


@lowering()
def sequence_windows(
    site: Site, x: tf.Tensor, size: int, stride: int, dilation: int, pad: StepPadding
) -> tf.Tensor:
    whole, reach = site.layout_of(0), (size - 1) * dilation
    added = padded_by(size, dilation, pad)
    places = tf.maximum(whole.lengths + added, 0)
    part = _new_layout(site, whole, (places + stride - 1) // stride, added, stride)
    lengths = tf.expand_dims(part.spread(whole.lengths), 1)
    if pad is True:
        before = tf.maximum(reach - (lengths - 1) % stride, 0) // 2
    else:
        before = reach if pad == "causal" else int(pad)
    steps = part.position[:, None] * stride - before + tf.range(size) * dilation
    taken = take(x, whole.row(part.record[:, None], steps), (steps >= 0) & (steps < lengths))
    return tf.ensure_shape(taken, [None, *site.node.known_shape])


def _new_layout(
    site: Site, whole: Layout, lengths: tf.Tensor, added: int = 0, stride: int = 1
) -> Layout:
    """The layout of this node's axis, which is derived from another."""
    if site.node.axis not in site.frame.layouts:
        site.frame.layouts[site.node.axis] = whole.with_lengths(lengths, added, stride)
    return site.layout


def _holds(condition: Value) -> tf.Tensor:
    return tf.not_equal(tf.reshape(dense(condition), [-1]), 0)


@lowering(sparse=True, aligned=False)
def sequence_gather(site: Site, x: Value, condition: Value) -> Value:
    whole, holds = site.layout_of(1), _holds(condition)
    counted = tf.cast(holds, tf.int32)
    part = _new_layout(site, whole, whole.sum(counted))
    if not site.inputs[0].is_sequence:
        return map_rows(site.filled, site.aligned(0, x))
    # A row that is left out goes to segment -1, which is dropped.
    kept = holds if whole.real is None else holds & whole.real
    targets = tf.where(kept, part.row(whole.record, whole.count_before(counted)), -1)
    sources = segment_sum(tf.range(whole.row_count), targets, part.row_count)
    return take(x, tf.gather(sources, part.row(part.record, part.position)))


@lowering(sparse=True)
def sequence_scatter(site: Site, x: Value, condition: Value) -> Value:
    holds = _holds(condition)
    counted = tf.cast(holds, tf.int32)
    fits = tf.equal(site.layout.sum(counted), site.layout_of(0).lengths)
    message = "sequence_scatter needs as many steps as its condition has that are not 0"
    with site.require(fits, message):
        rows = site.layout_of(0).row(site.layout.record, site.layout.count_before(counted))
        return take(x, rows, holds)
