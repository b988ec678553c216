"""CNTK's AdaGrad."""

from expctl.optim.base import Maths, Optimizer, State, Tensor, Update


class WithMultipliers(Optimizer):
    """An optimiser that gives each element of the gradient a multiplier u of its own."""

    normalize_multiplier: bool = True
    """Divide the step by the tensor's mean multiplier, as CNTK does."""

    def multiplied(self, update: Update, u: Tensor, xp: Maths) -> Tensor:
        """η·u·g, over the mean of u."""
        rate = update.rate / xp.mean(u) if self.normalize_multiplier else update.rate
        return rate * u * update.gradient


class Adagrad(WithMultipliers):
    """a += g², and the multiplier is 1/√a."""

    keeps = ("squares",)

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        a = update.state["squares"] + xp.square(update.gradient)
        return self.multiplied(update, xp.rsqrt(a + 1e-16), xp), {"squares": a}
