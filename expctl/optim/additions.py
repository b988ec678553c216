"""The transforms around the optimiser: clipping and the regularisers."""

from dataclasses import replace
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from expctl.core.streams import Array
from expctl.optim.base import Addition, Maths, Update, UpdateSizes


class Clip(Addition):
    """Limits each element of g, or its norm, to n · `clip_threshold`.

    By `global_norm`, g *= min(1, `clip_threshold` / the norm of all mean gradients together).
    """

    switch = "clip_threshold"

    clip_threshold: PositiveFloat | None = None
    """Limit the gradient to this much per sample."""
    clip_by: Literal["value", "norm", "global_norm"] = "value"
    """Limit each element, each tensor's norm, or the norm of the whole mean gradient."""

    def formula(self, samples: int | None) -> list[str]:
        if self.clip_by == "value":
            return [f"each element of g is limited to ±{self.clip_threshold:g}"]
        whose = "all parameters' g together" if self.clip_by == "global_norm" else "this tensor's g"
        return [f"g *= min(1, {self.clip_threshold:g} / the norm of {whose})"]

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        return {"limit": (self.clip_threshold or 0) * sizes.samples}

    def apply(self, update: Update, xp: Maths) -> Update:
        g, limit = update.gradient, update.derived["limit"]
        if self.clip_by == "value":
            return replace(update, gradient=xp.clip(g, -limit, limit))
        if self.clip_by == "global_norm":
            share = self.clip_threshold / update.global_norm()
            return replace(update, gradient=g * xp.minimum(share, 1))
        return replace(update, gradient=g * xp.minimum(limit * xp.rsqrt(xp.sum(xp.square(g))), 1))


class L2(Addition):
    """g += n · `l2` · w."""

    switch = "l2"

    l2: NonNegativeFloat = 0
    """L2 regularisation, per sample."""

    def formula(self, samples: int | None) -> list[str]:
        return [f"g += {self.l2:g}·w"]

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        return {"strength": self.l2 * sizes.samples}

    def apply(self, update: Update, xp: Maths) -> Update:
        pull = update.derived["strength"] * update.weight
        return replace(update, gradient=update.gradient + pull)


class WeightDecay(Addition):
    """w *= 1 − α · `weight_decay`."""

    switch = "weight_decay"

    weight_decay: NonNegativeFloat = 0
    """Each update multiplies a weight by 1 − learning_rate · weight_decay."""

    def formula(self, samples: int | None) -> list[str]:
        return [f"w *= 1 − lr·{self.weight_decay:g}"]

    def apply(self, update: Update, xp: Maths) -> Update:
        return replace(update, weight=update.weight * (1 - update.step_size * self.weight_decay))


class Noise(Addition):
    """w += `noise_std` times standard normal noise."""

    switch = "noise_std"

    noise_std: NonNegativeFloat = 0
    """The deviation of Gaussian noise added to the weights after each update."""

    def formula(self, samples: int | None) -> list[str]:
        return [f"w += {self.noise_std:g}·normal noise"]

    def apply(self, update: Update, xp: Maths) -> Update:
        w = update.weight
        return replace(update, weight=w + self.noise_std * xp.normal(w.shape))


class L1(Addition):
    """Moves w toward 0 by η · n · `l1`, and not past it."""

    switch = "l1"

    l1: NonNegativeFloat = 0
    """L1 regularisation, per sample."""

    def formula(self, samples: int | None) -> list[str]:
        return [f"w moves toward 0 by lr·{self.l1:g}"]

    def derive(self, sizes: UpdateSizes) -> dict[str, Array]:
        return {"strength": self.l1 * sizes.samples}

    def apply(self, update: Update, xp: Maths) -> Update:
        w, by = update.weight, update.rate * update.derived["strength"]
        return replace(update, weight=xp.sign(w) * xp.maximum(abs(w) - by, 0))


BEFORE: tuple[type[Addition], ...] = (Clip, L2, WeightDecay)
AFTER: tuple[type[Addition], ...] = (Noise, L1)
"""With the optimiser between the two, this is the order of every chain. It is CNTK's."""
