"""Stochastic gradient descent, with or without momentum."""

import math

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

    def formula(self, samples: int | None) -> list[str]:
        if self.momentum is not None:
            kept = self.momentum.typical
        elif (constant := self.momentum_time_constant) is None:
            return ["w -= lr·g"]
        elif samples is None:
            return super().formula(samples)
        else:
            kept = math.exp(-samples / max(constant.typical, 1e-30))
        push = f"{1 - kept:.4g}·lr·g" if self.unit_gain else "lr·g"
        lines = [f"v = {kept:.4g}·v + {push}", f"w -= {self._along_in_words(kept, push)}"]
        if self.unit_gain and 0 < kept < 1:
            far = f"{1 / (1 - kept):.4g} times as far at this rate"
            lines.append(f"PyTorch's momentum moves {far}; for that, set unit_gain: false")
        return lines

    def _along_in_words(self, kept: float, push: str) -> str:
        return "v"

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

    def _along_in_words(self, kept: float, push: str) -> str:
        return f"{kept:.4g}·v + {push}"
