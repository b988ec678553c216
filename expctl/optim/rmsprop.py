"""CNTK's RmsProp."""

from pydantic import PositiveFloat

from expctl.core.options import Fraction
from expctl.optim.adagrad import WithMultipliers
from expctl.optim.base import Maths, State, Tensor, Update


class RmsProp(WithMultipliers):
    """a = γ·a + (1 − γ)·g², from the first g², and the multiplier is d/√a.

    The factor d starts at 0.02. It grows while g keeps its sign, and shrinks otherwise.
    """

    keeps = ("squares", "factor", "sign")
    counts = ("count",)

    rms_gamma: Fraction = 0.99
    """Decay of the squared gradient's mean."""
    rms_increase: PositiveFloat = 1.2
    """Factor on an element's step while its gradient keeps its sign."""
    rms_decrease: PositiveFloat = 0.75
    """Factor on an element's step otherwise."""
    rms_max: PositiveFloat = 10
    """The largest step factor."""
    rms_min: PositiveFloat = 0.1
    """The smallest step factor."""

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        g, state = update.gradient, update.state
        first = state["count"] == 0
        a = xp.where(first, xp.square(g), state["squares"])
        a = self.rms_gamma * a + (1 - self.rms_gamma) * xp.square(g)
        d = xp.where(first, 0.02, state["factor"])
        grown = xp.minimum(d * self.rms_increase, self.rms_max)
        shrunk = xp.maximum(d * self.rms_decrease, self.rms_min)
        d = xp.where(state["sign"] * g > 0, grown, shrunk)
        step = self.multiplied(update, d * xp.rsqrt(a + 1e-6), xp)
        return step, {"squares": a, "factor": d, "sign": xp.sign(g), "count": state["count"] + 1}
