"""Stochastic gradient descent, with or without momentum."""

import numpy as np

from expctl.core.schedules import FractionSchedule, RateSchedule
from expctl.core.streams import Array
from expctl.optim.base import Maths, Optimizer, State, Tensor, Update, UpdateSizes


class WithMomentum(Optimizer):
    """An optimiser whose velocity fades by the sample, whatever the size of an update."""

    alternatives = (("momentum", "momentum_time_constant"),)

    momentum: FractionSchedule | None = None
    """The share of the velocity that a full minibatch keeps. A schedule."""
    momentum_time_constant: RateSchedule | None = None
    """Samples after which the velocity has fallen to 1/e. A schedule."""
    unit_gain: bool = True
    """Scale the gradient by 1 − momentum, so that momentum does not change the step size."""

    def kept(self, sizes: UpdateSizes) -> Array:
        """m, the share of the velocity that each update keeps."""
        if self.momentum is not None:
            return np.asarray(self.momentum.at(sizes.moment) ** (sizes.samples / sizes.configured))
        if self.momentum_time_constant is not None:
            constant = np.maximum(self.momentum_time_constant.at(sizes.moment), 1e-30)
            return np.asarray(np.exp(-sizes.samples / constant))
        return np.zeros(len(sizes.samples))

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        kept = self.kept(sizes)
        return {"kept": kept, "gain": 1 - kept if self.unit_gain else np.ones_like(kept)}


class Sgd(WithMomentum):
    """v = m·v + (1 − m)·η·g, and the step is v. Without `unit_gain`, 1 stands for 1 − m."""

    keeps = ("velocity",)

    def first_state(self, weight: Array) -> dict[str, Array]:
        return super().first_state(weight) if self._has_velocity else {}

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        push = update.derived["gain"] * update.rate * update.gradient
        if not self._has_velocity:
            return push, {}
        v = update.derived["kept"] * update.state["velocity"] + push
        return self._along(v, update.derived["kept"], push), {"velocity": v}

    def _along(self, velocity: Tensor, kept: Tensor, push: Tensor) -> Tensor:
        return velocity

    @property
    def _has_velocity(self) -> bool:
        return self.momentum is not None or self.momentum_time_constant is not None


class Nesterov(Sgd):
    """v = m·v + (1 − m)·η·g, and the step looks ahead: m·v + (1 − m)·η·g."""

    def _along(self, velocity: Tensor, kept: Tensor, push: Tensor) -> Tensor:
        return kept * velocity + push
