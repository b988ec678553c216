"""The packed layout, which has no padding to compute or to leak into a result."""

import tensorflow as tf

from expctl.backends.tf.layouts.base import Layout


class Packed(Layout):
    """The sequences lie end to end, so the number of rows varies between minibatches."""

    def __init__(self, lengths: tf.Tensor) -> None:
        super().__init__(lengths)
        ends = tf.cumsum(lengths)
        self._starts = ends - lengths
        rows = tf.range(tf.reduce_sum(lengths))
        self.record = tf.searchsorted(ends, rows, side="right")
        self.position = rows - tf.gather(self._starts, self.record)

    def row(self, record: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._starts, record) + position

    def count_before(self, counts: tf.Tensor) -> tf.Tensor:
        running = tf.cumsum(counts, exclusive=True)
        return running - tf.gather(running, tf.gather(self._starts, self.record))
