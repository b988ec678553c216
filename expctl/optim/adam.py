"""Kingma and Ba's Adam, and Loshchilov and Hutter's AdamW."""

from pydantic import NonNegativeFloat, PositiveFloat

from expctl.core.options import Fraction
from expctl.optim.base import Maths, Optimizer, State, Tensor, Update


class Adam(Optimizer):
    """m = β₁·m + (1 − β₁)·ḡ and a = β₂·a + (1 − β₂)·ḡ², for the mean gradient ḡ.

    Step t, from 1, is α · m/(1 − β₁ᵗ) / (√(a/(1 − β₂ᵗ)) + ε).
    """

    keeps = ("velocity", "squares")
    counts = ("count",)

    beta1: Fraction = 0.9
    """Decay of the gradient's mean."""
    beta2: Fraction = 0.999
    """Decay of the squared gradient's mean."""
    epsilon: PositiveFloat = 1e-8
    """Keeps the denominator above 0."""

    def formula(self, samples: int | None) -> list[str]:
        first, second = self.beta1, self.beta2
        return [
            f"m = {first:g}·m + {1 - first:g}·g, and a = {second:g}·a + {1 - second:g}·g²",
            f"w -= lr·m/(1 − {first:g}^t) / (√(a/(1 − {second:g}^t)) + {self.epsilon:g})",
        ]

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        g, t = update.mean_gradient, update.state["count"] + 1
        m = self.beta1 * update.state["velocity"] + (1 - self.beta1) * g
        a = self.beta2 * update.state["squares"] + (1 - self.beta2) * xp.square(g)
        deviation = xp.sqrt(a) * xp.rsqrt(1 - self.beta2**t) + self.epsilon
        step = update.step_size / (1 - self.beta1**t) * m / deviation
        return step, {"count": t, "velocity": m, "squares": a}


class AdamW(Adam):
    """w *= 1 − α · `weight_decay`, and then Adam's step."""

    weight_decay: NonNegativeFloat = 0.01
    """Decays the weights unless this is 0."""

    def formula(self, samples: int | None) -> list[str]:
        decay = [f"w *= 1 − lr·{self.weight_decay:g}"] if self.weight_decay else []
        return [*decay, *super().formula(samples)]

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        step, state = super().step(update, xp)
        return step + update.step_size * self.weight_decay * update.weight, state
