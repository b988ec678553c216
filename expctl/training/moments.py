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
    """Of the population: the mean squared distance from the mean."""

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
                values = rows.values.astype(np.float64)
                mean, square = (
                    np.bincount(rows.indices, x, size) / len(rows) for x in (values, values**2)
                )
                return cls(len(rows), mean, square - mean**2)
            rows = rows.dense()
        table = rows.reshape(-1, size)
        return cls(len(table), table.mean(0, np.float64), table.var(0, np.float64))

    def __add__(self, other: "Moments") -> "Moments":
        share = other.count / max(self.count + other.count, 1)
        gap = other.mean - self.mean
        variance = self.variance + share * (other.variance - self.variance + (1 - share) * gap**2)
        return Moments(self.count + other.count, self.mean + share * gap, variance)
