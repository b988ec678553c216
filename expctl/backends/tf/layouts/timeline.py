"""The rows of a sequence axis in the order of a loop's steps."""

import tensorflow as tf

from expctl.core.streams import Shape


class Timeline:
    """A step works on the sequences that are still running, which it takes by falling length."""

    def __init__(
        self, lengths: tf.Tensor, steps: tf.Tensor, record: tf.Tensor, time: tf.Tensor
    ) -> None:
        """`record` and `time` say of each row whose it is, and at which step the loop takes it."""
        self.steps = steps
        self.by_length = tf.argsort(lengths, direction="DESCENDING", stable=True)
        self.running = tf.math.unsorted_segment_sum(tf.ones_like(time), time, self.steps)
        """How many sequences each step works on."""
        rank = tf.gather(tf.math.invert_permutation(self.by_length), record)
        self._firsts = tf.cumsum(self.running, exclusive=True)
        self._places = tf.gather(self._firsts, time) + rank
        self._rows = tf.math.invert_permutation(self._places)

    def array(self, sample: Shape, dtype: tf.DType) -> tf.TensorArray:
        shape = [None, *sample]
        return tf.TensorArray(dtype, self.steps, element_shape=shape, infer_shape=False)

    def by_step(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self._rows)

    def by_record(self, x: tf.Tensor) -> tf.Tensor:
        """The inverse of `by_step`."""
        return tf.gather(x, self._places)

    def span(self, step: tf.Tensor) -> tuple[tf.Tensor, slice]:
        """How many rows a step has, and where they lie in a value that is ordered `by_step`."""
        rows, first = tf.gather(self.running, step), tf.gather(self._firsts, step)
        return rows, slice(first, first + rows)
