"""What ops may ask of a sequence axis, whichever way its steps are laid out."""

from abc import ABC, abstractmethod

import tensorflow as tf

from expctl.backends.tf.layouts.timeline import Timeline
from expctl.backends.tf.scatters import with_gradient, zeroed
from expctl.backends.tf.values import Value, row_count, sizes, take


class Layout(ABC):
    """Which row of a value holds which step of which record, on one sequence axis.

    Ops assume no order among the rows: they reach another step only through these methods.
    """

    record: tf.Tensor
    """The record of each row."""
    position: tf.Tensor
    """The step of each row within its sequence, from 0."""
    real: tf.Tensor | None = None
    """If some rows are padding, whether each row is not. Padding has a real row's values."""
    records: tf.Tensor | int
    lengths: tf.Tensor
    own_lengths: tf.Tensor
    """`lengths`, but 0 for a record that is padding."""
    longest: tf.Tensor | int
    """No sequence is longer than this."""

    @abstractmethod
    def row(self, record: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """The rows of these steps of these records. For a step that does not exist, any number."""

    @abstractmethod
    def with_lengths(self, lengths: tf.Tensor, added: int = 0, stride: int = 1) -> "Layout":
        """A layout of the same kind for other lengths, each at most ⌈(own + added) / stride⌉."""

    @abstractmethod
    def sum(self, x: tf.Tensor) -> tf.Tensor:
        """The sum over each record's steps."""

    @abstractmethod
    def max(self, x: tf.Tensor) -> tf.Tensor:
        """The largest of each record's steps. For a record that has none, any number."""

    @abstractmethod
    def count_before(self, counts: tf.Tensor) -> tf.Tensor:
        """For each row, the sum of a whole number over the earlier steps of its sequence."""

    @abstractmethod
    def timeline(self, backwards: bool) -> Timeline:
        """The rows in the order in which a loop works on them."""

    @property
    def row_count(self) -> tf.Tensor | int:
        return row_count(self.record)

    @property
    def padding_length(self) -> tf.Tensor | int:
        """`longest`, but at least 1: a softmax needs a step even if all sequences are empty."""
        return self.longest if isinstance(self.longest, int) else tf.maximum(self.longest, 1)

    @property
    def remaining(self) -> tf.Tensor:
        """How many steps of its sequence follow each row."""
        return tf.gather(self.lengths, self.record) - self.position - 1

    def spread(self, value: Value) -> Value:
        """A value per record, repeated for each of the record's steps."""
        return take(value, self.record)

    def at(self, value: Value, position: tf.Tensor) -> Value:
        """One step of each record, or zeros if it has none."""
        return take(value, self.row(tf.range(self.records), position), self.lengths > 0)

    def has_step(self, offset: int) -> tf.Tensor:
        """Whether each row's sequence has a step so much later, or earlier if negative."""
        return self.position >= -offset if offset < 0 else self.remaining >= offset

    def shifted(self, value: Value, offset: int) -> Value:
        """Each row as the step so much later, or as zeros where there is none."""
        return take(value, self.row(self.record, self.position + offset), self.has_step(offset))

    def padded(self, x: tf.Tensor, length: tf.Tensor | int | None = None) -> tf.Tensor:
        """The rows as [records, length or longest, ...], with zeros after each sequence's end."""
        length = self.longest if length is None else length
        return tf.squeeze(self._moved_out(tf.expand_dims(x, 1), length), 1)

    def unpadded(self, padded: tf.Tensor) -> tf.Tensor:
        """The inverse of `padded`."""
        return tf.squeeze(self._moved_in(tf.expand_dims(padded, 1)), 1)

    def by_head(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        """Vectors as [records, heads, padding_length, size / heads], in a single pass."""
        split = tf.reshape(x, [-1, heads, x.shape[1] // heads])
        return self._moved_out(split, self.padding_length)

    def joined_heads(self, x: tf.Tensor) -> tf.Tensor:
        """The inverse of `by_head`."""
        return tf.reshape(self._moved_in(x), [-1, x.shape[1] * x.shape[3]])

    # Each of the next two moves a real row to one place, so its gradient is the other's gather.

    def _moved_out(self, x: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
        return with_gradient(
            x, lambda x: self._grid(x, length, self.lengths), lambda x: self._rows(x, self.real)
        )

    def _moved_in(self, grid: tf.Tensor) -> tf.Tensor:
        length = sizes(grid)[2]
        return with_gradient(grid, self._rows, lambda x: self._grid(x, length, self.own_lengths))

    def _grid(self, x: tf.Tensor, length: tf.Tensor | int, lengths: tf.Tensor) -> tf.Tensor:
        """[rows, parts, ...] as [records, parts, length, ...]."""
        steps, parts = tf.range(length), x.shape[1]
        rows = self.row(tf.range(self.records)[:, None, None], steps)
        cells, flat = rows * parts + tf.range(parts)[:, None], _merged(x, 2)
        return take(flat, cells, steps < lengths[:, None, None])

    def _rows(self, grid: tf.Tensor, kept: tf.Tensor | None = None) -> tf.Tensor:
        """The inverse of `_grid`."""
        parts, flat = grid.shape[1], _merged(grid, 3)
        lines = self.record[:, None] * parts + tf.range(parts)
        rows = tf.gather(flat, lines * sizes(grid)[2] + self.position[:, None])
        return rows if kept is None else zeroed(rows, kept)


def _merged(x: tf.Tensor, axes: int) -> tf.Tensor:
    """x with so many of its first axes as one."""
    return tf.reshape(x, [-1, *sizes(x)[axes:]])
