"""How minibatches reach a traced function: as a chunk of arrays, which the function slices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Frame
from expctl.backends.tf.layouts.capacity import Capacity, Needs
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.layouts.padded import Padded
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.values import Sparse, Value, shaped
from expctl.core.streams import Array, Shape
from expctl.data.columns import Batch, Column, SparseRows, aligned_empty
from expctl.data.dataset import DataSet
from expctl.graph.node import Node

Tensors = dict[str, tf.Tensor]


@dataclass(frozen=True)
class Feed:
    """How one stream arrives."""

    name: str
    shape: Shape
    axis: str | None
    dtype: str
    """Bytes travel as bytes; everything else in the type of the arithmetic."""
    width: int | None
    """Entries per row, if the rows are sparse."""

    @classmethod
    def all_of(cls, nodes: Iterable[Node], data: DataSet | None, dtype: str) -> tuple["Feed", ...]:
        inputs = [node for node in nodes if node.is_input]
        if data is None or not inputs:
            return ()
        sample, feeds = data.take(np.zeros(1, np.int64)), []
        for node in inputs:
            rows = sample[node.name].rows
            small = isinstance(rows, np.ndarray) and rows.dtype == np.uint8
            axis, width = node.axis if node.is_sequence else None, data.width(node.name)
            feeds.append(cls(node.name, node.known_shape, axis, "uint8" if small else dtype, width))
        return tuple(feeds)

    @property
    def row_bytes(self) -> int:
        size = np.dtype(self.dtype).itemsize
        return size * prod(self.shape) if self.width is None else (size + 4) * self.width

    def specs(self) -> dict[str, tf.TensorSpec]:
        row = self.shape if self.width is None else (self.width,)
        specs = {f"values {self.name}": tf.TensorSpec([None, *row], self.dtype)}
        if self.width is not None:
            specs[f"indices {self.name}"] = tf.TensorSpec([None, *row], tf.int32)
        if self.axis:
            specs[f"offsets {self.axis}"] = tf.TensorSpec([None], tf.int32)
        return specs

    def arrays(self, column: Column) -> dict[str, Array]:
        if isinstance(column.rows, SparseRows):
            indices, values = _equal_rows(column.rows, self.width or 1)
            arrays = {f"indices {self.name}": indices}
        else:
            arrays, values = {}, column.rows.reshape(len(column.rows), *self.shape)
        arrays[f"values {self.name}"] = values.astype(self.dtype, copy=False)
        if self.axis:
            offsets = np.arange(len(column) + 1) if column.offsets is None else column.offsets
            arrays[f"offsets {self.axis}"] = offsets.astype(np.int32)
        return arrays


def _equal_rows(rows: SparseRows, width: int) -> tuple[Array, Array]:
    shape = (len(rows), width)
    if len(rows.indices) == prod(shape):
        return rows.indices.astype(np.int32).reshape(shape), rows.values.reshape(shape)
    indices, values = np.zeros(shape, np.int32), np.zeros(shape, rows.values.dtype)
    used = np.arange(width) < np.diff(rows.offsets)[:, None]
    indices[used], values[used] = rows.indices, rows.values
    return indices, values


def feed_specs(feeds: Iterable[Feed]) -> dict[str, tf.TensorSpec]:
    return {key: spec for feed in feeds for key, spec in feed.specs().items()}


def feed_arrays(feeds: Iterable[Feed], batch: Batch) -> dict[str, Array]:
    return {key: x for feed in feeds for key, x in feed.arrays(batch[feed.name]).items()}


def filled_arrays(
    feeds: Iterable[Feed], batch: Batch, capacity: Capacity, minibatches: int = 1
) -> dict[str, Array]:
    """`feed_arrays`, as long as those of so many full minibatches."""
    arrays = {}
    for feed in feeds:
        rows, offsets = minibatches * capacity.rows(feed.axis), minibatches * capacity.records + 1
        for key, x in feed.arrays(batch[feed.name]).items():
            arrays[key] = filled(x, offsets if key == f"offsets {feed.axis}" else rows)
    return arrays


def filled(x: Array, rows: int) -> Array:
    """x with zeros after it, up to so many rows."""
    if len(x) == rows:
        return x
    whole = aligned_empty((rows, *x.shape[1:]), x.dtype)
    whole[: len(x)], whole[len(x) :] = x, 0
    return whole


def axis_lengths(feeds: Iterable[Feed], data: DataSet, records: Array) -> dict[str, Array]:
    """The lengths of these records on each of the feeds' sequence axes."""
    found = {feed.axis: data.lengths(feed.name) for feed in feeds if feed.axis}
    return {
        axis: np.ones_like(records) if lengths is None else lengths[records]
        for axis, lengths in found.items()
    }


def needs_of(feeds: Iterable[Feed], batch: Batch, bounds: Array) -> Needs:
    """The sizes of the minibatches that lie between these bounds in a batch."""
    found = {feed.axis: batch[feed.name].lengths for feed in feeds if feed.axis}
    ones = np.ones(bounds[-1], np.int64)
    return Needs.of(bounds, {axis: ones if x is None else x for axis, x in found.items()})


@dataclass(frozen=True)
class Span:
    """Records `first` to `stop` of a chunk; all of them if there are no bounds.

    With a capacity, copies of the last fill the span up to it, so that its shape is fixed.
    """

    first: tf.Tensor | None = None
    stop: tf.Tensor | None = None
    capacity: Capacity | None = None

    def of(self, x: tf.Tensor, axis: str | None = None) -> tf.Tensor:
        """The span's part of x. With an axis, the bounds count its steps and not records."""
        if self.first is None or self.stop is None:
            return x
        if self.capacity is None:
            return x[self.first : self.stop]
        rows = self.first + tf.range(self.capacity.rows(axis))
        return tf.gather(x, tf.minimum(rows, self.stop - 1))


def open_feeds(
    feeds: Iterable[Feed], chunk: Mapping[str, tf.Tensor], span: Span, numerics: Numerics
) -> tuple[Frame, dict[str, Value]]:
    """The frame of one minibatch, and its streams' values."""
    frame, inputs, spans = Frame(numerics, records=1), {}, dict[str | None, Span]({None: span})
    if span.capacity:
        frame.records = span.capacity.records
        frame.mask = tf.cast(span.first + tf.range(frame.records) < span.stop, numerics.dtype)
    elif span.stop is not None:
        frame.records = span.stop - span.first
    for feed in feeds:
        if feed.axis and feed.axis not in spans:
            spans[feed.axis] = _open_axis(frame, feed.axis, chunk[f"offsets {feed.axis}"], span)
        rows = partial(spans[feed.axis].of, axis=feed.axis)
        value = tf.cast(rows(chunk[f"values {feed.name}"]), numerics.dtype)
        if not span.capacity:
            frame.records = frame.layouts[feed.axis].records if feed.axis else tf.shape(value)[0]
        if feed.width is None:
            inputs[feed.name] = shaped(value, feed.shape)
        else:
            inputs[feed.name] = Sparse(rows(chunk[f"indices {feed.name}"]), value, feed.shape)
    return frame, inputs


def _open_axis(frame: Frame, axis: str, offsets: tf.Tensor, span: Span) -> Span:
    """Give the frame the axis's layout. The result is the span of its steps."""
    lengths = span.of(offsets[1:]) - span.of(offsets[:-1])
    frame.layouts[axis] = (
        Padded(lengths, frame.mask > 0, span.capacity.room(axis))
        if span.capacity and frame.mask is not None
        else Packed(lengths)
    )
    if span.stop is None:
        return span
    return Span(tf.gather(offsets, span.first), tf.gather(offsets, span.stop), span.capacity)
