"""The values of nodes in TensorFlow.

A value always has a leading axis of rows: one row if it does not depend on the data, one per
record, or one per step, as the axis's `Layout` places them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import tensorflow as tf

from expctl.backends.tf.scatters import gather, segment_sum
from expctl.core.streams import Shape


@dataclass(frozen=True)
class Sparse:
    """A value's rows as [rows, width] flat indices and values. Spare entries have the value 0."""

    indices: tf.Tensor
    values: tf.Tensor
    shape: Shape

    @property
    def is_one_hot(self) -> bool:
        return bool(self.indices.shape[1] == 1)


Value: TypeAlias = tf.Tensor | Sparse


def dense(value: Value) -> tf.Tensor:
    if not isinstance(value, Sparse):
        return value
    size, rows = prod(value.shape), row_count(value)
    if value.is_one_hot:
        flat = tf.one_hot(value.indices[:, 0], size, dtype=value.values.dtype) * value.values
    else:
        cells = value.indices + size * tf.range(rows)[:, None]
        flat = segment_sum(value.values, cells, rows * size)
    return tf.reshape(flat, [rows, *value.shape])


def row_count(value: Value) -> tf.Tensor | int:
    tensor = value.indices if isinstance(value, Sparse) else value
    return tensor.shape[0] or tf.shape(tensor)[0]


def sizes(x: tf.Tensor) -> list[tf.Tensor | int]:
    """The shape, with a tensor for each size that is not known before the run."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def map_rows(change: Callable[[tf.Tensor], tf.Tensor], value: Value) -> Value:
    """Apply something that picks, moves or zeroes whole rows. Sparse rows stay sparse."""
    if isinstance(value, Sparse):
        return Sparse(change(value.indices), change(value.values), value.shape)
    return change(value)


def take(value: Value, rows: tf.Tensor, present: tf.Tensor | None = None) -> Value:
    """The value's rows of these numbers; zeros where `present` is false, whatever the number."""
    if present is None:
        return map_rows(lambda x: gather(x, rows), value)
    shifted = tf.where(present, rows + 1, 0)
    return map_rows(lambda x: gather(pad_rows(x, 1, 0), shifted), value)


def pad_rows(x: tf.Tensor, before: tf.Tensor | int, after: tf.Tensor | int) -> tf.Tensor:
    return tf.pad(x, [[before, after]] + [[0, 0]] * (x.shape.rank - 1))


def shaped(x: tf.Tensor, shape: Shape) -> tf.Tensor:
    """The same rows with another sample shape."""
    return x if x.shape[1:] == shape else tf.reshape(x, [x.shape[0] or -1, *shape])


def with_rank(x: tf.Tensor, rank: int) -> tf.Tensor:
    """Samples with leading axes of size 1, so that they broadcast as in NumPy."""
    return shaped(x, (*[1] * (rank + 1 - x.shape.rank), *x.shape[1:]))


def per_row(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """One number per row, shaped to broadcast over the samples of another value."""
    return shaped(x, (1,) * (like.shape.rank - 1))


def sample_axes(x: tf.Tensor) -> list[int]:
    return list(range(1, x.shape.rank))
