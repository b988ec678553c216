"""The padded layout, whose shapes are fixed, as XLA needs them."""

from collections.abc import Callable

import tensorflow as tf

from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.layouts.capacity import Room
from expctl.backends.tf.layouts.padded_timeline import PaddedTimeline
from expctl.backends.tf.layouts.timeline import Timeline
from expctl.backends.tf.scatters import running, with_gradient, zeroed


class Padded(Layout):
    """The sequences lie end to end, and copies of the last step fill the rest of the room.

    Likewise, copies of the last record follow the real ones. They have its length and its rows. An
    op that goes by `record` and `position` gives copies again, so padding never computes anything
    that a real row does not: it fails no check, and its gradient of 0 meets no infinity.
    """

    def __init__(self, lengths: tf.Tensor, real_records: tf.Tensor, room: Room) -> None:
        self.lengths, self.records, self.longest = lengths, lengths.shape[0], room.longest
        self._real_records, self._room = real_records, room
        self.own_lengths = zeroed(lengths, real_records)
        ends, rows = tf.cumsum(self.own_lengths), tf.range(room.steps)
        self._starts = ends - lengths
        self.real = rows < ends[-1]
        self._originals = tf.maximum(tf.minimum(rows, ends[-1] - 1), 0)
        self.record = tf.minimum(tf.searchsorted(ends, self._originals, "right"), self.records - 1)
        self.position = self._originals - tf.gather(self._starts, self.record)

    def row(self, record: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._starts, record) + position

    def with_lengths(self, lengths: tf.Tensor, added: int = 0, stride: int = 1) -> Layout:
        more = max(added, 0) + stride - 1
        steps, longest = self._room.steps + self.records * more, self._room.longest + more
        return Padded(lengths, self._real_records, Room(steps // stride, longest // stride))

    def sum(self, x: tf.Tensor) -> tf.Tensor:
        return with_gradient(x, lambda x: self._reduced(tf.add, x), self._to_real_rows)

    def max(self, x: tf.Tensor) -> tf.Tensor:
        top = self._reduced(tf.maximum, x)

        def backward(gradient: tf.Tensor) -> tf.Tensor:
            ties = tf.cast(tf.equal(x, self.spread(top)), x.dtype)
            return ties * self._to_real_rows(gradient / tf.maximum(self._reduced(tf.add, ties), 1))

        return with_gradient(x, lambda _: top, backward)

    def _reduced(self, combine: Callable[..., tf.Tensor], x: tf.Tensor) -> tf.Tensor:
        return self.at(running(combine, x, self.record, self.longest), self.lengths - 1)

    def _to_real_rows(self, x: tf.Tensor) -> tf.Tensor:
        return zeroed(self.spread(x), self.real)

    def count_before(self, counts: tf.Tensor) -> tf.Tensor:
        before = tf.cumsum(counts, exclusive=True)
        return tf.gather(before, self._originals) - tf.gather(before, self.row(self.record, 0))

    def timeline(self, backwards: bool) -> Timeline:
        return PaddedTimeline(self, backwards)
