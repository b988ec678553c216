"""The rows of a sequence axis in the order of a loop's steps.

A loop has a lane for each sequence, by falling length. What it keeps of its steps goes into arrays.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from expctl.core.streams import Shape

Body = Callable[["Moment", dict[str, tf.Tensor], dict[str, Any]], tuple[Any, Any]]
"""One step: from what is carried and the arrays, to the same after it."""


class Moment(ABC):
    """One step of a loop, whose values have `rows` rows."""

    rows: tf.Tensor | int

    @abstractmethod
    def of_steps(self, x: tf.Tensor) -> tf.Tensor:
        """This step's part of a value that went through `by_step`."""

    @abstractmethod
    def of_lanes(self, x: tf.Tensor) -> tf.Tensor:
        """This step's part of a state, or of a value that went through `by_lane`."""

    @abstractmethod
    def read(self, array: Any) -> tf.Tensor: ...

    @abstractmethod
    def write(self, array: Any, x: tf.Tensor) -> Any: ...

    def arriving(self, gradient: tf.Tensor) -> tf.Tensor:
        """`of_steps` for a gradient."""
        return self.of_steps(gradient)

    def onward(self, after: tf.Tensor, _before: tf.Tensor) -> tf.Tensor:
        """The state for the next step, from those after and before this one."""
        return after


class Timeline(ABC):
    @abstractmethod
    def by_lane(self, x: tf.Tensor) -> tf.Tensor:
        """A value per record, in the order of the lanes."""

    @abstractmethod
    def by_step(self, x: tf.Tensor) -> tf.Tensor:
        """A sequence's rows, ready for `Moment.of_steps`."""

    @abstractmethod
    def array(self, sample: Shape, dtype: tf.DType) -> Any:
        """Room for a value of every step."""

    @abstractmethod
    def joined(self, array: Any) -> tf.Tensor:
        """What was written, as rows in an order that all arrays share. Any other row is zeros."""

    @abstractmethod
    def by_record(self, joined: tf.Tensor) -> tf.Tensor:
        """Those rows as the layout has them."""

    def gradient_by_record(self, joined: tf.Tensor) -> tf.Tensor:
        return self.by_record(joined)

    @abstractmethod
    def no_gradient(self, state: tf.Tensor) -> tf.Tensor:
        """The gradient of a state after the last step."""

    @abstractmethod
    def run(
        self, body: Body, carried: dict[str, tf.Tensor], arrays: dict[str, Any], *, reverse: bool
    ) -> tuple[Any, Any]:
        """All steps, or with `reverse` all from the last to the first."""
