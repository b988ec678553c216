"""A loop whose steps work on just the sequences that are still running."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from expctl.backends.tf.devices import on_gpu
from expctl.backends.tf.layouts.timeline import Body, Moment, Timeline
from expctl.core.streams import Shape


@dataclass
class _Moment(Moment):
    step: tf.Tensor
    first: tf.Tensor
    rows: tf.Tensor

    def __post_init__(self) -> None:
        self._span = slice(self.first, self.first + self.rows)

    def of_steps(self, x: tf.Tensor) -> tf.Tensor:
        return x[self._span]

    def of_lanes(self, x: tf.Tensor) -> tf.Tensor:
        return x[: self.rows]

    def read(self, array: tf.TensorArray) -> tf.Tensor:
        return array.read(self.step)

    def write(self, array: tf.TensorArray, x: tf.Tensor) -> tf.TensorArray:
        return array.write(self.step, x)


class PackedTimeline(Timeline):
    def __init__(
        self, lengths: tf.Tensor, steps: tf.Tensor, record: tf.Tensor, time: tf.Tensor
    ) -> None:
        """`record` and `time` say of each row whose it is, and at which step the loop takes it."""
        self._steps = steps
        self._by_length = tf.argsort(lengths, direction="DESCENDING", stable=True)
        with _on_host():
            self._running = tf.math.unsorted_segment_sum(tf.ones_like(time), time, steps)
            self._firsts = tf.cumsum(self._running, exclusive=True)
        rank = tf.gather(tf.math.invert_permutation(self._by_length), record)
        self._places = tf.gather(self._firsts, time) + rank
        self._rows = tf.math.invert_permutation(self._places)

    def by_lane(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self._by_length)

    def by_step(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self._rows)

    def array(self, sample: Shape, dtype: tf.DType) -> tf.TensorArray:
        shape = [None, *sample]
        return tf.TensorArray(dtype, self._steps, element_shape=shape, infer_shape=False)

    def joined(self, array: tf.TensorArray) -> tf.Tensor:
        return array.concat()

    def by_record(self, joined: tf.Tensor) -> tf.Tensor:
        return tf.gather(joined, self._places)

    def no_gradient(self, state: tf.Tensor) -> tf.Tensor:
        return state[:0]

    def run(
        self, body: Body, carried: dict[str, tf.Tensor], arrays: dict[str, Any], *, reverse: bool
    ) -> tuple[Any, Any]:
        def one(step: tf.Tensor, *state: Any) -> Any:
            with _on_host():
                first, rows = tf.gather(self._firsts, step), tf.gather(self._running, step)
            return step + (-1 if reverse else 1), *body(_Moment(step, first, rows), *state)

        def goes_on(step: tf.Tensor, *_state: Any) -> tf.Tensor:
            return step >= 0 if reverse else step < self._steps

        shapes = {name: tf.TensorShape([None, *x.shape[1:]]) for name, x in carried.items()}
        invariants = (tf.TensorShape([]), shapes, dict.fromkeys(arrays, tf.TensorShape(None)))
        start = self._steps - 1 if reverse else tf.constant(0)
        _, carried, arrays = tf.while_loop(goes_on, one, (start, carried, arrays), invariants)
        return carried, arrays


def _on_host() -> Any:
    """The host reads a slice's bounds. From a GPU, each step would wait for them."""
    return tf.device("/CPU:0") if on_gpu() else nullcontext()
