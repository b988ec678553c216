"""Metrics that need all samples at once, such as those that sort them."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Metric, Samples

_MOST_RESCORED = 20_000_000
"""The elements, over all resamples, beyond which a `WholeSetMetric` scores fewer resamples."""
_FEWEST_RESAMPLES = 100


class KeptMetric(Metric[list[Samples]]):
    """A metric whose state is the minibatches themselves, in no particular order."""

    def kept(self, samples: Samples) -> Samples:
        """What the state holds of a minibatch."""
        return samples

    def update(self, state: list[Samples] | None, samples: Samples) -> list[Samples]:
        state = state or []
        state.append(self.kept(replace(samples, starts=None, class_names=None)))
        return state

    def merge(self, first: list[Samples], second: list[Samples]) -> list[Samples]:
        return first + second


class WholeSetMetric(KeptMetric):
    """The simplest way to a new metric: a subclass gives `score`, a function of whole arrays."""

    @abstractmethod
    def score(self, *inputs: Array) -> float:
        """The score, given each argument as [sample, *shape], in no particular order."""

    def result(self, state: list[Samples]) -> float:
        return float(self.score(*joined_inputs(state)))

    def resampled(self, state: list[Samples], weights: Array) -> Array:
        inputs, blocks = joined_inputs(state), joined_blocks(state)
        count = max(_MOST_RESCORED // max(x.size for x in inputs), _FEWEST_RESAMPLES)
        repeats = (row.astype(np.intp)[blocks] for row in weights[:count])
        return np.array([self.score(*(x.repeat(times, 0) for x in inputs)) for times in repeats])


class LinearisedMetric(KeptMetric):
    """A metric that is resampled to first order, since sorting again each time would be slow."""

    @abstractmethod
    def score_and_slopes(self, state: list[Samples]) -> tuple[float, Array]:
        """The score, and its derivative by the weight of each block."""

    def result(self, state: list[Samples]) -> float:
        return self.score_and_slopes(state)[0]

    def resampled(self, state: list[Samples], weights: Array) -> Array:
        score, slopes = self.score_and_slopes(state)
        return np.asarray(score + (weights - 1) @ slopes)


def joined_inputs(state: list[Samples]) -> list[Array]:
    parts = zip(*(samples.inputs for samples in state), strict=True)
    return [np.concatenate(arrays, dtype=np.float64) for arrays in parts]


def joined_blocks(state: list[Samples]) -> Array:
    return np.concatenate([samples.blocks for samples in state])
