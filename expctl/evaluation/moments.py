"""Means and variances that are gathered piece by piece, without cancellation."""

from dataclasses import dataclass
from math import prod

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import SparseRows
from expctl.data.writers.samples import entries


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Array
    variance: Array
    """The mean squared distance from the mean, exactly 0 for a constant."""

    @classmethod
    def of_nothing(cls, size: int) -> "Moments":
        return cls(0, np.zeros(size), np.zeros(size))

    @classmethod
    def of(cls, rows: Array | SparseRows, size: int) -> "Moments":
        """The moments of values that are cut into rows of `size` elements."""
        if not len(rows):
            return cls.of_nothing(size)
        if isinstance(rows, SparseRows):
            return cls._of_entries(rows, size)
        table = rows.reshape(-1, size)
        varies = (table != table[0]).any(0)
        mean = np.where(varies, table.mean(0, np.float64), table[0])
        return cls(len(table), mean, np.where(varies, table.var(0, np.float64), 0))

    @classmethod
    def _of_entries(cls, rows: SparseRows, size: int) -> "Moments":
        """The work grows with the entries and the size, and not with rows times size."""
        _, places, values = entries(rows)
        count, places = len(rows) * prod(rows.sample_shape) // size, places % size
        zeros = count - np.bincount(places, minlength=size)
        origin = np.zeros(size)
        origin[places] = values
        origin[zeros > 0] = 0  # Of a constant it is the value, so that the mean is exact.
        mean = origin + np.bincount(places, values - origin[places], size) / count
        squares = np.bincount(places, (values - mean[places]) ** 2, size)
        return cls(count, mean, (squares + zeros * mean**2) / count)

    def inverse_deviation(self, rounding: float) -> Array:
        """1 for a constant, whose deviation is at most `rounding` times its mean."""
        deviation = np.sqrt(self.variance)
        return 1 / np.where(deviation <= rounding * np.abs(self.mean), 1, deviation)

    def __add__(self, other: "Moments") -> "Moments":
        share = other.count / max(self.count + other.count, 1)
        gap = other.mean - self.mean
        variance = self.variance + share * (other.variance - self.variance + (1 - share) * gap**2)
        return Moments(self.count + other.count, self.mean + share * gap, variance)
