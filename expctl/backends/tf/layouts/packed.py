"""The packed layout, which has no padding to compute or to leak into a result."""

import tensorflow as tf

from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.layouts.packed_timeline import PackedTimeline
from expctl.backends.tf.layouts.timeline import Timeline


class Packed(Layout):
    """The sequences lie end to end, so the number of rows varies between minibatches."""

    def __init__(self, lengths: tf.Tensor) -> None:
        self.lengths = self.own_lengths = lengths
        self.records, self.longest = tf.size(lengths), tf.maximum(tf.reduce_max(lengths), 0)
        ends = tf.cumsum(lengths)
        self._starts = ends - lengths
        rows = tf.range(tf.reduce_sum(lengths))
        self.record = tf.searchsorted(ends, rows, side="right")
        self.position = rows - tf.gather(self._starts, self.record)

    def row(self, record: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._starts, record) + position

    def with_lengths(self, lengths: tf.Tensor, added: int = 0, stride: int = 1) -> Layout:
        return type(self)(lengths)

    def sum(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(x, self.record, self.records)

    def max(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_max(x, self.record, self.records)

    def timeline(self, backwards: bool) -> Timeline:
        time = self.remaining if backwards else self.position
        return PackedTimeline(self.lengths, self.longest, self.record, time)

    def count_before(self, counts: tf.Tensor) -> tf.Tensor:
        running = tf.cumsum(counts, exclusive=True)
        return running - tf.gather(running, tf.gather(self._starts, self.record))
