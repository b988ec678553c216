"""`past_value` and `future_value` outside loops, and the state that truncation carries on."""

from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.scatters import gather, segment_sum
from expctl.backends.tf.values import Sparse, Value, dense, per_row, with_rank


@lowering("past_value", "future_value", sparse=True, aligned=False)
def delay(site: Site, x: Value, initial: Value, steps: int, **_shape: Any) -> Value:
    layout, source = site.layout, site.inputs[1]
    from_zero = source.is_constant and not np.any(source.attrs["value"])
    if site.frame.windows:
        if from_zero and isinstance(x, Sparse) and _entries_fit(site, x):
            return _continued_sparse(site, x)
        before = history(site, dense(initial))
        carry_on(site, before, dense(x))
        return _continued(site, before, dense(x), layout.record, layout.position)
    offset = -steps if site.node.definition.delay == "past" else steps
    moved = layout.shifted(x, offset)
    if from_zero:
        return moved
    fill = with_rank(dense(site.aligned(1, initial)), len(site.node.known_shape))
    return tf.where(per_row(layout.has_step(offset), fill), dense(moved), fill)


def history(site: Site, initial: tf.Tensor) -> tf.Tensor:
    """What a delay gives at each record's first steps: [records, steps, ...]."""
    shape, windows = site.node.known_shape, site.frame.windows
    wanted = [site.layout.records, site.node.attrs["steps"], *shape]
    fresh = tf.broadcast_to(with_rank(initial, len(shape) + 1), wanted)
    if not windows:
        return fresh
    carried = tf.gather(windows.carried[site.node.name], windows.slots)
    return tf.where(per_row(windows.begins > 0, fresh), carried, fresh)


def _continued(
    site: Site, before: tf.Tensor, x: tf.Tensor, record: tf.Tensor, position: tf.Tensor
) -> tf.Tensor:
    """Steps of the sequences that are each record's history followed by its steps of x."""
    steps, layout = site.node.attrs["steps"], site.layout
    joined = tf.concat([tf.reshape(before, [-1, *x.shape[1:]]), x], 0)
    in_x = layout.records * steps + layout.row(record, position - steps)
    return gather(joined, tf.where(position < steps, record * steps + position, in_x))


def _entries_fit(site: Site, x: Sparse) -> bool:
    """Whether a dense row has room for a sparse row's entries, and a float for each index."""
    width = x.indices.shape[1]
    return width is not None and bool(2 * width <= site.node.size <= 2**24)


def _continued_sparse(site: Site, x: Sparse) -> Sparse:
    """Sparse rows are carried as their indices and values, at the start of a dense row."""
    layout, windows, name = site.layout, site.frame.windows, site.node.name
    assert windows is not None
    carried, entries = (
        windows.carried[name],
        tf.concat([tf.cast(x.indices, site.dtype), x.values], 1),
    )
    used = entries.shape[1]
    before = tf.gather(tf.reshape(carried, [*carried.shape[:2], -1])[..., :used], windows.slots)
    before = tf.where(per_row(windows.begins > 0, before), before, 0)
    carry_on(site, before, entries)
    filled = tf.pad(site.frame.carried[name], [(0, 0), (0, 0), (0, site.node.size - used)])
    site.frame.carried[name] = tf.reshape(filled, carried.shape)
    indices, values = tf.split(
        _continued(site, before, entries, layout.record, layout.position), 2, 1
    )
    return Sparse(tf.cast(indices, tf.int32), values, x.shape)


def carry_on(site: Site, before: tf.Tensor, x: tf.Tensor) -> None:
    """Keep the history of each sequence that goes on in the next minibatch, without gradient."""
    layout, windows, name = site.layout, site.frame.windows, site.node.name
    assert windows is not None
    positions = layout.lengths[:, None] + tf.range(site.node.attrs["steps"])
    latest = _continued(site, before, x, tf.range(layout.records)[:, None], positions)
    slots = tf.where(windows.continues, windows.slots, -1)
    if site.frame.mask is not None:
        slots = tf.where(site.frame.mask > 0, slots, -1)
    kept = segment_sum(latest, slots, windows.carried[name].shape[0])
    site.frame.carried[name] = tf.stop_gradient(kept)
