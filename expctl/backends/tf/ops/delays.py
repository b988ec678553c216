"""`past_value` and `future_value` outside loops, and the state that truncation carries on."""

from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.values import Value, dense, per_row, take, with_rank


@lowering("past_value", "future_value", sparse=True, aligned=False)
def delay(site: Site, x: Value, initial: Value, steps: int, **_shape: Any) -> Value:
    axis, source = site.axis, site.inputs[1]
    if site.frame.windows:
        before = history(site, dense(initial))
        carry_on(site, before, dense(x))
        return _continued(site, before, dense(x), axis.record, axis.position)
    if site.node.op == "past_value":
        inside, rows = axis.position >= steps, axis.rows - steps
    else:
        inside, rows = axis.remaining >= steps, axis.rows + steps
    moved = take(x, rows, inside)
    if source.op == "constant" and not np.any(source.attrs["value"]):
        return moved
    fill = with_rank(dense(site.aligned(1, initial)), len(site.node.known_shape))
    return tf.where(per_row(inside, fill), dense(moved), fill)


def history(site: Site, initial: tf.Tensor) -> tf.Tensor:
    """What a delay gives at each record's first steps: [records, steps, ...]."""
    shape, windows = site.node.known_shape, site.frame.windows
    wanted = [site.axis.records, site.node.attrs["steps"], *shape]
    fresh = tf.broadcast_to(with_rank(initial, len(shape) + 1), wanted)
    if not windows:
        return fresh
    carried = tf.gather(windows.carried[site.node.name], windows.slots)
    return tf.where(per_row(windows.begins > 0, fresh), carried, fresh)


def _continued(
    site: Site, before: tf.Tensor, x: tf.Tensor, record: tf.Tensor, position: tf.Tensor
) -> tf.Tensor:
    """Steps of the sequences that are each record's history followed by its steps of x."""
    steps, axis = site.node.attrs["steps"], site.axis
    joined = tf.concat([tf.reshape(before, [-1, *x.shape[1:]]), x], 0)
    in_x = axis.records * steps + tf.gather(axis.starts, record) + position - steps
    return tf.gather(joined, tf.where(position < steps, record * steps + position, in_x))


def carry_on(site: Site, before: tf.Tensor, x: tf.Tensor) -> None:
    """Keep the history of each sequence that goes on in the next minibatch, without gradient."""
    axis, windows, name = site.axis, site.frame.windows, site.node.name
    assert windows is not None
    positions = axis.lengths[:, None] + tf.range(site.node.attrs["steps"])
    latest = _continued(site, before, x, tf.range(axis.records)[:, None], positions)
    slots = tf.where(windows.continues, windows.slots, -1)
    kept = tf.math.unsorted_segment_sum(latest, slots, windows.carried[name].shape[0])
    site.frame.carried[name] = tf.stop_gradient(kept)
