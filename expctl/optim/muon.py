"""Jordan's Muon, as PyTorch has it."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat

from expctl.core.schedules import FractionSchedule
from expctl.core.streams import Array
from expctl.optim.adam import Adam
from expctl.optim.base import Maths, State, Tensor, Update

_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_ITERATIONS = 5


class Muon(Adam):
    """v = μ·v + (1 − μ)·ḡ, and a matrix steps by α·s times μ·v + (1 − μ)·ḡ made near orthogonal.

    `muon_scale` gives s. Every other parameter takes Adam's step. Weights decay as in AdamW.
    """

    momentum: FractionSchedule = Field(default=0.95, validate_default=True)
    """The share of a matrix's velocity that an update keeps."""
    weight_decay: NonNegativeFloat | None = None
    """Unless it is set, 0.1 for matrices and 0.01 for the rest."""
    muon_scale: Literal["original", "match_rms_adamw"] = "original"
    """Scale the step of a matrix [in, out] by √max(1, out/in), or by 0.2·√max(in, out)."""

    def formula(self, samples: int | None) -> list[str]:
        kept, decay = self.momentum.typical, self.weight_decay
        by = "0.1 for a matrix, and else lr·0.01" if decay is None else f"{decay:g}"
        scale = "√max(1, out/in)" if self.muon_scale == "original" else "0.2·√max(in, out)"
        return [
            f"w *= 1 − lr·{by}",
            f"matrices: v = {kept:g}·v + {1 - kept:g}·g",
            f"matrices: w -= lr·{scale}·orthogonalised({kept:g}·v + {1 - kept:g}·g)",
            *(f"others: {line}" for line in super().formula(samples)),
        ]

    def first_state(self, weight: Array) -> dict[str, Array]:
        state = super().first_state(weight)
        return {"velocity": state["velocity"]} if weight.ndim == 2 else state

    def step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        if len(update.weight.shape) == 2:
            (step, state), usual = self._matrix_step(update, xp), 0.1
        else:
            (step, state), usual = super().step(update, xp), 0.01
        decay = usual if self.weight_decay is None else self.weight_decay
        return step + update.step_size * decay * update.weight, state

    def _matrix_step(self, update: Update, xp: Maths) -> tuple[Tensor, State]:
        kept: Tensor = self.momentum
        push = (1 - kept) * update.mean_gradient
        v = kept * update.state["velocity"] + push
        rows, columns = update.weight.shape
        scale = math.sqrt(max(1, columns / rows))
        if self.muon_scale == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        return update.step_size * scale * _orthogonalised(kept * v + push, xp), {"velocity": v}


def _orthogonalised(x: Tensor, xp: Maths) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if x.shape[0] > x.shape[1]:
        return xp.transpose(_orthogonalised(xp.transpose(x), xp))
    a, b, c = _NEWTON_SCHULZ
    x = x / xp.maximum(xp.sqrt(xp.sum(xp.square(x))), 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ xp.transpose(x)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return x
