"""Metrics that follow from sums over the samples, and so need no more memory for more data."""

from abc import abstractmethod
from math import prod

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Metric, Samples

_SUMS_AT_ONCE = 2**22
_FEW_SUMS = 4
"""For so few, waking the threads of a matrix product costs more than the product."""


class SummedMetric(Metric[Array]):
    """A subclass gives `terms` and `score`. The state is the sums of the terms in each block."""

    @abstractmethod
    def terms(self, samples: Samples) -> Array:
        """What each sample adds to the sums, as [sample, ...]."""

    @abstractmethod
    def score(self, sums: Array) -> Array:
        """The score of each row of sums: from [row, ...] to [row]."""

    def update(self, state: Array | None, samples: Samples) -> Array:
        return added_by_block(state, self.terms(samples), samples)

    def merge(self, first: Array, second: Array) -> Array:
        return np.asarray(first + second)

    def result(self, state: Array) -> float:
        return float(self.score(state.sum(0, keepdims=True))[0])

    def resampled(self, state: Array, weights: Array) -> Array:
        if state[0].size <= _FEW_SUMS:
            return self.score(np.einsum("rb,b...->r...", weights, state))
        parts = np.array_split(weights, 1 + len(weights) * state[0].size // _SUMS_AT_ONCE)
        return np.concatenate([self.score(np.tensordot(part, state, 1)) for part in parts])


def added_by_block(sums: Array | None, terms: Array, samples: Samples) -> Array:
    """`sums`, as [block, ...], with each sample's terms added to those of its block."""
    if sums is None:
        sums = np.zeros((samples.block_count, *terms.shape[1:]))
    width = prod(terms.shape[1:])
    places = samples.blocks.astype(np.intp)[:, None] * width + np.arange(width)
    np.add.at(sums.reshape(-1), places.ravel(), terms.astype(np.float64).ravel())
    return sums


def with_counts(values: Array) -> Array:
    """The terms of a mean: [sample, (value, 1), ...]."""
    return np.stack([values, np.ones_like(values)], 1)


def share(part: Array, whole: Array) -> Array:
    """part / whole, where 0/0 is 0."""
    return np.asarray(part / np.where(whole == 0, 1, whole))
