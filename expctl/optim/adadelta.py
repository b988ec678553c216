"""Zeiler's AdaDelta."""

from pydantic import PositiveFloat

from expctl.core.options import Fraction
from expctl.optim.base import Maths, Optimizer, State, Tensor, Update


class Adadelta(Optimizer):
    """δ = ḡ·√(x + ε)/√(a + ε) for the mean gradient ḡ, and the step is α·δ.

    a and x are running means of ḡ², this update's included, and of the earlier δ².
    """

    keeps = ("squares", "steps")

    rho: Fraction = 0.95
    """Decay of both running means."""
    epsilon: PositiveFloat = 1e-6
    """Keeps the denominator above 0."""

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        g, state = update.mean_gradient, update.state
        a = self.rho * state["squares"] + (1 - self.rho) * xp.square(g)
        delta = g * xp.sqrt(state["steps"] + self.epsilon) * xp.rsqrt(a + self.epsilon)
        x = self.rho * state["steps"] + (1 - self.rho) * xp.square(delta)
        return update.step_size * delta, {"squares": a, "steps": x}
