"""The sum of one update's totals over the ranks."""

from collections.abc import Sequence

import numpy as np

from expctl.core.streams import Array, Shape
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator
from expctl.parallel.quantisation import Code, QuantisedSum, Residuals


class GradientSum:
    """Totals are flat: gradients of these shapes, and then values that are never quantised."""

    def __init__(self, shapes: Sequence[Shape], ranks: Communicator, zero_threshold: bool) -> None:
        self.residuals: Residuals | None = None
        self._ranks, self._zero_threshold = ranks, zero_threshold
        self._quantised = QuantisedSum(shapes, ranks)

    def __call__(self, totals: Array, bits: int) -> Array:
        if bits >= 8 * totals.itemsize:
            return self._ranks.sum(totals)
        gradients, exact = np.split(totals, [self._quantised.size])
        residuals = self.residuals or self._quantised.no_residuals(totals.dtype)
        with spending("communicating"):
            code = Code(bits, totals.dtype, self._zero_threshold)
            total, self.residuals = self._quantised(gradients, residuals, code)
        return np.concatenate([total, self._ranks.sum(exact)]) if len(exact) else total
