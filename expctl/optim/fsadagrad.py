"""CNTK's FSAdaGrad."""

import numpy as np
from pydantic import PositiveFloat

from expctl.core.streams import Array
from expctl.optim.base import Maths, State, Tensor, Update, UpdateSizes
from expctl.optim.sgd import WithMomentum


class FsAdagrad(WithMomentum):
    """v = m·v + (1 − m)·min(d·√(k/a), 10)·g, and the step is η·v.

    k and a are running means of n and of g², and d is `target_denominator`.
    """

    keeps = ("squares", "velocity")
    counts = ("count",)

    variance_time_constant: PositiveFloat = 720_000
    """Samples over which squared gradients are averaged."""
    target_denominator: PositiveFloat = 1
    """The size to which gradients are scaled."""

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        share = -np.expm1(-sizes.samples / self.variance_time_constant)
        return super().derive(sizes) | {"share": share}

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        g, state, derived = update.gradient, update.state, update.derived
        k = state["count"] + derived["share"] * (update.samples - state["count"])
        a = state["squares"] + derived["share"] * (xp.square(g) - state["squares"])
        scale = xp.where(a > 0, xp.minimum(self.target_denominator * xp.sqrt(k / a), 10), 1)
        v = derived["kept"] * state["velocity"] + derived["gain"] * scale * g
        return update.rate * v, {"count": k, "squares": a, "velocity": v}
