"""What an optimiser is: options, state and a formula, in one class."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import ConfigDict

from expctl.core.options import Options
from expctl.core.schedules import Curve, Moment, Steps
from expctl.core.streams import Array

Tensor = Any
"""A backend's array. It has a `shape`, arithmetic, `@`, comparisons and `abs`."""

State = Mapping[str, Tensor]
"""What a chain keeps for one parameter between updates, by name."""


class Maths(Protocol):
    """The functions that a formula may use. Those that NumPy has mean what they mean there."""

    def square(self, x: Tensor) -> Tensor: ...
    def sqrt(self, x: Tensor) -> Tensor: ...
    def exp(self, x: Tensor) -> Tensor: ...
    def log(self, x: Tensor) -> Tensor: ...
    def sign(self, x: Tensor) -> Tensor: ...
    def minimum(self, a: Tensor, b: Tensor) -> Tensor: ...
    def maximum(self, a: Tensor, b: Tensor) -> Tensor: ...
    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor: ...
    def where(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor: ...
    def sum(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor: ...
    def mean(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor: ...
    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...
    def transpose(self, x: Tensor) -> Tensor: ...

    def rsqrt(self, x: Tensor) -> Tensor:
        """1/√x."""

    def normal(self, shape: Sequence[int]) -> Tensor:
        """Standard normal noise that depends only on the seed, the parameter and the update."""


@dataclass(frozen=True)
class UpdateSizes:
    """When some coming updates begin, and how large each is."""

    moment: Moment
    samples: Array
    """The real samples of each update."""
    configured: Array
    """The samples of a full update, which rates and momentum refer to."""


@dataclass(frozen=True)
class Update:
    """One parameter on its way through one update."""

    weight: Tensor
    gradient: Tensor
    """The gradient of the criterion's sum over the update's samples."""
    state: State
    samples: Tensor
    """n, the update's real samples."""
    terms: Tensor
    """How many terms the criterion's mean has: n, unless it counts records among steps."""
    rate: Tensor
    """η, the rate for `gradient`."""
    step_size: Tensor
    """α, the rate for `mean_gradient`: `learning_rate`, or a rate per sample times the size."""
    derived: Mapping[str, Tensor]
    """This update's values of what the transform at work gave in `derive`."""
    global_norm: Callable[[], Tensor]
    """Gives the norm of the mean gradients, as they came, of all parameters in this update."""

    @property
    def mean_gradient(self) -> Tensor:
        return self.gradient * (1 / self.terms)


class Transform(Options):
    """One link of a chain. Its fields are keys of `sgd`, and its docstring is its formula.

    Within `apply`, each field that holds a float or a schedule is a scalar tensor: an argument of
    the compiled step, so that a new value compiles nothing. Other fields may decide an `if`.
    """

    model_config = ConfigDict(validate_default=True)

    keeps: ClassVar[tuple[str, ...]] = ()
    """The names of its state that has the parameter's shape."""
    counts: ClassVar[tuple[str, ...]] = ()
    """The names of its state that is one number."""

    def first_state(self, weight: Array) -> dict[str, Array]:
        """The state before a parameter's first update: zeros."""
        shapes = dict.fromkeys(self.keeps, weight.shape) | dict.fromkeys(self.counts, ())
        return {name: np.zeros(shape, weight.dtype) for name, shape in shapes.items()}

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        """Numbers for each update that are worked out ahead of the step, in double precision."""
        return {}

    def formula(self, samples: int | None) -> list[str]:
        """What `check` prints for an update of so many samples, where that is known.

        g is the mean gradient and lr the rate on it. By default: the docstring, and the keys.
        """
        text = (type(self).__doc__ or type(self).__name__).splitlines()
        keys = (
            f"{key} = {value.written() if isinstance(value, Steps | Curve) else value}"
            for key, value in self
            if value is not None
        )
        return [line.strip() for line in (*text, ", ".join(keys)) if line.strip()]

    @abstractmethod
    def apply(self, update: Update, xp: Maths) -> Update:
        """The update with another gradient, weight or state."""


class Addition(Transform):
    """A transform that any optimiser can be chained with."""

    switch: ClassVar[str]
    """The key that puts it into the chain, unless that is 0 or null."""


class Optimizer(Transform):
    """The transform that moves the weight. `sgd.optimizer` names it."""

    @abstractmethod
    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        """What to subtract from the weight, and the next state."""

    def apply(self, update: Update, xp: Maths) -> Update:
        step, state = self.step(update, xp)
        return replace(update, weight=update.weight - step, state={**update.state, **state})
