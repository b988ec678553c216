"""Sums of gradients that travel with few bits per element, with error feedback.

Each row of a tensor, along its last axis, is sent as two numbers and packed whole numbers k. One
bit chooses between the two; more bits stand for first + k·second. What that loses is kept as a
residual and added to the next sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from expctl.core.streams import Array, Shape
from expctl.parallel.communicator import Communicator

Residuals = tuple[Array, Array]
"""What was left out of this rank's gradient, and of the stripe of the total that it sums."""


@dataclass(frozen=True)
class Code:
    """[row, element] to [row, byte] and back."""

    bits: int
    dtype: np.dtype[np.floating]
    zero_threshold: bool = True

    def row_bytes(self, width: int) -> int:
        return 2 * self.dtype.itemsize + -(-width * self.bits // 8)

    def encode(self, x: Array) -> Array:
        *numbers, k = self._two_levels(x) if self.bits == 1 else self._even_levels(x)
        levels = np.concatenate(numbers, axis=1, dtype=self.dtype)
        return np.concatenate([levels.view(np.uint8), self._packed(k)], axis=1)

    def decode(self, rows: Array, width: int) -> Array:
        head = 2 * self.dtype.itemsize
        levels = np.ascontiguousarray(rows[:, :head]).view(self.dtype)
        k = self._unpacked(rows[:, head:], width).astype(self.dtype)
        # One bit gives its level exactly: a residual that rounds to below 0 would change sides.
        first = (1 - k) * levels[:, :1] if self.bits == 1 else levels[:, :1]
        k *= levels[:, 1:]
        k += first
        return k

    def _two_levels(self, x: Array) -> tuple[Array, Array, Array]:
        """The means on either side of 0; or the mean, less and plus the mean distance from it."""
        width = x.shape[1]
        if not self.zero_threshold:
            centre = _row_sums(x) / width
            distance = _row_sums(np.abs(x - centre)) / width
            return centre - distance, centre + distance, x >= centre
        upper = x >= 0
        chosen = upper.astype(self.dtype)
        count = _row_sums(chosen)
        low = _row_sums(x, 1 - chosen) / np.maximum(width - count, 1)
        return low, _row_sums(x, chosen) / np.maximum(count, 1), upper

    def _even_levels(self, x: Array) -> tuple[Array, Array, Array]:
        """Even steps over four times the root mean square, on either side of 0."""
        reach, top = 4 * np.sqrt(_row_sums(x, x) / x.shape[1]), 2**self.bits - 1
        step, k = 2 * reach / top, x + reach
        k /= np.where(step > 0, step, 1)
        return step / 2 - reach, step, k.clip(0, top, out=k).astype(self._whole)

    @property
    def _whole(self) -> str:
        return f"<u{max(self.bits // 8, 1)}"

    def _packed(self, k: Array) -> Array:
        if self.bits == 1:
            return np.packbits(k, axis=1)
        if self.bits >= 8:
            return k.view(np.uint8)
        each = 8 // self.bits
        packed = np.zeros((len(k), -(-k.shape[1] // each)), np.uint8)
        for place in range(each):
            some = k[:, place::each]
            packed[:, : some.shape[1]] |= some << place * self.bits
        return packed

    def _unpacked(self, packed: Array, width: int) -> Array:
        if self.bits == 1:
            return np.unpackbits(packed, axis=1, count=width)
        if self.bits >= 8:
            return np.ascontiguousarray(packed).view(self._whole)
        parts = [packed >> shift & 2**self.bits - 1 for shift in range(0, 8, self.bits)]
        return np.stack(parts, axis=2).reshape(len(packed), len(parts) * packed.shape[1])[:, :width]


class QuantisedSum:
    """Rank r receives stripe r of everyone's rows, sums them, and sends that sum to everyone."""

    def __init__(self, shapes: Sequence[Shape], ranks: Communicator) -> None:
        self._ranks = ranks
        self._widths = [shape[-1] if shape else 1 for shape in shapes]
        rows = np.array([prod(shape[:-1]) for shape in shapes])
        self._stripes = rows // ranks.size + (np.arange(ranks.size)[:, None] < rows % ranks.size)
        """[rank, tensor]: how many consecutive rows."""
        self._rows = rows
        self.size = int(rows @ self._widths)

    def no_residuals(self, dtype: np.dtype[np.floating]) -> Residuals:
        stripe = self._stripes[self._ranks.rank] @ self._widths
        return np.zeros(self.size, dtype), np.zeros(stripe, dtype)

    def __call__(
        self, gradient: Array, residuals: Residuals, code: Code
    ) -> tuple[Array, Residuals]:
        """The total over ranks, the same on each, and the next residuals."""
        ranks, own = self._ranks, self._stripes[self._ranks.rank]
        row_bytes = np.array([code.row_bytes(width) for width in self._widths])
        sizes = (self._stripes @ row_bytes).tolist()
        with np.errstate(all="ignore"):  # Divergence shows in the total.
            coded, lost = self._coded(gradient + residuals[0], self._rows, code)
            stripes = [_cut(x, rows) for x, rows in zip(coded, self._stripes.T, strict=True)]
            dealt = _joined([parts[rank] for rank in range(ranks.size) for parts in stripes])
            received = self._decoded(_cut(ranks.deal_bytes(dealt, sizes), own * row_bytes, 1), code)
            summed = _joined([x.reshape(ranks.size, x.size // ranks.size).sum(0) for x in received])

            coded, stripe_lost = self._coded(summed + residuals[1], own, code)
            parts = _cut(ranks.gather_bytes(_joined(coded), sizes), self._stripes * row_bytes)
            tensors = [_joined(parts[number :: len(own)]) for number in range(len(own))]
            return _joined(self._decoded(tensors, code)), (lost, stripe_lost)

    def _coded(self, flat: Array, rows: Array, code: Code) -> tuple[list[Array], Array]:
        """Each tensor's coded rows; `flat` becomes what they lose."""
        coded = []
        for part, width in zip(_cut(flat, rows * self._widths), self._widths, strict=True):
            coded.append(code.encode(part.reshape(-1, width)))
            part -= code.decode(coded[-1], width).ravel()
        return coded, flat

    def _decoded(self, tensors: Sequence[Array], code: Code) -> list[Array]:
        return [
            code.decode(x.reshape(-1, code.row_bytes(width)), width)
            for x, width in zip(tensors, self._widths, strict=True)
        ]


def _row_sums(*factors: Array) -> Array:
    """The row sums of a product, as a column. On short rows this is far faster than `sum`."""
    sums: Array = np.einsum(",".join(["ij"] * len(factors)) + "->i", *factors)
    return sums[:, None]


def _cut(x: Array, sizes: Array, axis: int = 0) -> list[Array]:
    return np.split(x, np.cumsum(sizes)[:-1].tolist(), axis)


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts, axis=None)
