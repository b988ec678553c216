"""A loop whose steps all work on every lane, so that their shapes are fixed.

A lane whose sequence has ended computes its last step again, and a lane without a sequence copies
the first lane. Neither writes anything, and no gradient arrives at them.
"""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.layouts.timeline import Body, Moment, Timeline
from expctl.backends.tf.private import overwritten
from expctl.backends.tf.scatters import with_gradient, zeroed
from expctl.backends.tf.values import per_row
from expctl.core.streams import Shape

_BLOCK = 8
"""Steps between two looks at whether the loop is done. For each look, the host waits for a GPU."""


@dataclass
class _Moment(Moment):
    rows: int
    layout_rows: tf.Tensor
    places: tf.Tensor
    """Each lane's row in an array. Those of the running lanes follow one another from `first`."""
    first: tf.Tensor
    running: tf.Tensor
    goes_on: tf.Tensor

    def of_steps(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self.layout_rows)

    def of_lanes(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def read(self, array: tf.Tensor) -> tf.Tensor:
        return tf.gather(array, self.places)

    def write(self, array: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        old = tf.gather(array, self.first + tf.range(self.rows))
        return overwritten(array, self.first, tf.where(per_row(self.running, old), x, old))

    def arriving(self, gradient: tf.Tensor) -> tf.Tensor:
        return zeroed(self.of_steps(gradient), self.running)

    def onward(self, after: tf.Tensor, before: tf.Tensor) -> tf.Tensor:
        return tf.where(per_row(self.goes_on, before), after, before)


class PaddedTimeline(Timeline):
    def __init__(self, layout: Layout, backwards: bool) -> None:
        self._layout, self._backwards = layout, backwards
        self._lengths, by_length = tf.math.top_k(layout.own_lengths, layout.records)
        self._lane_of = tf.argsort(by_length)
        self._copied = zeroed(tf.range(layout.records), self._lengths > 0)
        self._records = tf.gather(by_length, self._copied)
        self._last_step = tf.gather(self._lengths, self._copied) - 1
        self._last_place = self._first(self._last_step) + self._copied

    def _first(self, step: tf.Tensor) -> tf.Tensor:
        """How many rows the steps before this one have written."""
        return tf.reduce_sum(tf.minimum(step[..., None], self._lengths), -1)

    def by_lane(self, x: tf.Tensor) -> tf.Tensor:
        return with_gradient(
            x, lambda x: tf.gather(x, self._records), lambda x: tf.gather(x, self._lane_of)
        )

    def by_step(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def array(self, sample: Shape, dtype: tf.DType) -> tf.Tensor:
        return tf.zeros([self._layout.row_count + self._layout.records, *sample], dtype)

    def joined(self, array: tf.Tensor) -> tf.Tensor:
        return array

    def by_record(self, joined: tf.Tensor) -> tf.Tensor:
        layout = self._layout
        time = layout.remaining if self._backwards else layout.position
        return tf.gather(joined, self._first(time) + tf.gather(self._lane_of, layout.record))

    def gradient_by_record(self, joined: tf.Tensor) -> tf.Tensor:
        return zeroed(self.by_record(joined), self._layout.real)

    def no_gradient(self, state: tf.Tensor) -> tf.Tensor:
        return tf.zeros_like(state)

    def _at(self, step: tf.Tensor) -> Moment:
        time, first = tf.minimum(step, self._last_step), self._first(step)
        position = self._last_step - time if self._backwards else time
        return _Moment(
            rows=self._layout.records,
            layout_rows=self._layout.row(self._records, position),
            places=tf.where(step < self._last_step, first + self._copied, self._last_place),
            first=first,
            running=step < self._lengths,
            goes_on=step < self._last_step,
        )

    def run(
        self, body: Body, carried: dict[str, tf.Tensor], arrays: dict[str, Any], *, reverse: bool
    ) -> tuple[Any, Any]:
        size = min(_BLOCK, self._layout.longest)
        steps = (self._lengths[0] + size - 1) // size * size

        def block(done: tf.Tensor, *state: Any) -> Any:
            def one(within: tf.Tensor, *state: Any) -> Any:
                step = steps - 1 - (done + within) if reverse else done + within
                return within + 1, *body(self._at(step), *state)

            return done + size, *tf.while_loop(lambda at, *_: at < size, one, (0, *state))[1:]

        _, carried, arrays = tf.while_loop(lambda at, *_: at < steps, block, (0, carried, arrays))
        return carried, arrays
