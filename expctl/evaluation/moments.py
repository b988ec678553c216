"""Means and variances that are gathered piece by piece, without cancellation."""

from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import SparseRows


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Array
    variance: Array
    """Of the population: the mean squared distance from the mean. Exactly 0 for a constant."""

    @classmethod
    def of_nothing(cls, size: int) -> "Moments":
        return cls(0, np.zeros(size), np.zeros(size))

    @classmethod
    def of(cls, rows: Array | SparseRows, size: int) -> "Moments":
        """Of values cut into rows of `size` elements."""
        if not len(rows):
            return cls.of_nothing(size)
        if isinstance(rows, SparseRows):
            if np.prod(rows.sample_shape) == size and np.diff(rows.offsets).max() <= 1:
                return cls._of_single_entries(rows, size)
            rows = rows.dense()
        table = rows.reshape(-1, size)
        varies = (table != table[0]).any(0)
        mean = np.where(varies, table.mean(0, np.float64), table[0])
        return cls(len(table), mean, np.where(varies, table.var(0, np.float64), 0))

    @classmethod
    def _of_single_entries(cls, rows: SparseRows, size: int) -> "Moments":
        count, values = len(rows), rows.values.astype(np.float64)
        zeros = count - np.bincount(rows.indices, minlength=size)
        mean = np.bincount(rows.indices, values, size) / count
        if not zeros.all() and (values == values[0]).all():
            mean[rows.indices[0]] = values[0]
        squares = np.bincount(rows.indices, (values - mean[rows.indices]) ** 2, size)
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
