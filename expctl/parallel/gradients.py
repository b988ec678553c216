"""The sum of one update's totals over the ranks."""

from collections.abc import Sequence

import numpy as np

from expctl.core.streams import Array, Shape
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator
from expctl.parallel.quantisation import Code, QuantisedSum, Residuals


class GradientSum:
    """An objective's totals are flat: its gradients, and then values that are never quantised."""

    def __init__(
        self,
        shapes: Sequence[Sequence[Shape]],
        ranks: Communicator,
        zero_threshold: bool,
        residuals: Residuals | None,
    ) -> None:
        """`shapes` are those of each objective's gradients."""
        self._ranks, self._zero_threshold = ranks, zero_threshold
        self._quantised = {at: QuantisedSum(own, ranks) for at, own in enumerate(shapes) if own}
        self._residuals: dict[int, Residuals] = {}
        if residuals:
            rest, stripes = residuals
            for at, (own, stripe) in self._no_residuals(rest.dtype).items():
                self._residuals[at] = rest[: len(own)], stripes[: len(stripe)]
                rest, stripes = rest[len(own) :], stripes[len(stripe) :]

    def _no_residuals(self, dtype: np.dtype[np.floating]) -> dict[int, Residuals]:
        return {at: each.no_residuals(dtype) for at, each in self._quantised.items()}

    @property
    def residuals(self) -> Residuals | None:
        """What quantisation has left out so far, of all objectives end to end."""
        if len(self._residuals) < 2:
            return next(iter(self._residuals.values()), None)
        own, stripes = map(np.concatenate, zip(*self._residuals.values(), strict=True))
        return own, stripes

    def __call__(self, objective: int, totals: Array, bits: int) -> Array:
        if bits >= 8 * totals.itemsize or not (quantised := self._quantised.get(objective)):
            return self._ranks.sum(totals)
        gradients, exact = np.split(totals, [quantised.size])
        self._residuals = residuals = self._residuals or self._no_residuals(totals.dtype)
        with spending("communicating"):
            code = Code(bits, totals.dtype, self._zero_threshold)
            total, residuals[objective] = quantised(gradients, residuals[objective], code)
        return np.concatenate([total, self._ranks.sum(exact)]) if len(exact) else total
