"""What ops may ask of a sequence axis, whichever way its steps are laid out."""

from abc import ABC, abstractmethod

import tensorflow as tf

from expctl.backends.tf.layouts.timeline import Timeline
from expctl.backends.tf.values import Value, take


class Layout(ABC):
    """Which row of a value holds which step of which record, on one sequence axis.

    Ops assume no order among the rows: they reach another step only through these methods.
    """

    record: tf.Tensor
    """The record of each row."""
    position: tf.Tensor
    """The step of each row within its sequence, from 0."""

    def __init__(self, lengths: tf.Tensor) -> None:
        self.lengths = lengths
        self.records = tf.size(lengths)
        self.longest = tf.maximum(tf.reduce_max(lengths), 0)

    @abstractmethod
    def row(self, record: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        """The rows of these steps of these records. For a step that does not exist, any number."""

    def with_lengths(self, lengths: tf.Tensor) -> "Layout":
        """A layout of the same kind for some of these steps."""
        return type(self)(lengths)

    @property
    def row_count(self) -> tf.Tensor:
        return tf.size(self.record)

    @property
    def remaining(self) -> tf.Tensor:
        """How many steps of its sequence follow each row."""
        return tf.gather(self.lengths, self.record) - self.position - 1

    def spread(self, value: Value) -> Value:
        """A value per record, repeated for each of the record's steps."""
        return take(value, self.record)

    def sum(self, x: tf.Tensor) -> tf.Tensor:
        """The sum over each record's steps."""
        return tf.math.unsorted_segment_sum(x, self.record, self.records)

    def max(self, x: tf.Tensor) -> tf.Tensor:
        """The largest of each record's steps, which is the type's least number if it has none."""
        return tf.math.unsorted_segment_max(x, self.record, self.records)

    def at(self, value: Value, position: tf.Tensor) -> Value:
        """One step of each record, or zeros if it has none."""
        return take(value, self.row(tf.range(self.records), position), self.lengths > 0)

    def has_step(self, offset: int) -> tf.Tensor:
        """Whether each row's sequence has a step so much later, or earlier if negative."""
        return self.position >= -offset if offset < 0 else self.remaining >= offset

    def shifted(self, value: Value, offset: int) -> Value:
        """Each row as the step so much later, or as zeros where there is none."""
        return take(value, self.row(self.record, self.position + offset), self.has_step(offset))

    def count_before(self, counts: tf.Tensor) -> tf.Tensor:
        """For each row, the sum of a whole number over the earlier steps of its sequence."""
        return self.unpadded(tf.cumsum(self.padded(counts), 1, exclusive=True))

    def padded(self, x: tf.Tensor, length: tf.Tensor | None = None) -> tf.Tensor:
        """The rows as [records, length or longest, ...], with zeros after each sequence's end."""
        steps = tf.range(self.longest if length is None else length)
        rows = self.row(tf.range(self.records)[:, None], steps)
        return take(x, rows, steps < self.lengths[:, None])

    def unpadded(self, padded: tf.Tensor) -> tf.Tensor:
        """The inverse of `padded`."""
        return tf.gather_nd(padded, tf.stack([self.record, self.position], axis=1))

    def timeline(self, backwards: bool) -> Timeline:
        """The rows in the order in which a loop works on them."""
        time = self.remaining if backwards else self.position
        return Timeline(self.lengths, self.longest, self.record, time)
