"""Metrics of the probabilities that softmax(z) gives the classes."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from expctl.core.streams import Array
from expctl.metrics.base import Argument, Samples, metric
from expctl.metrics.classes import ClassMetric, exponentials, single_labels
from expctl.metrics.summed import SummedMetric, with_counts


@metric("calibration_error")
class CalibrationError(ClassMetric, SummedMetric):
    """How far the largest probability is from the accuracy, in bins weighted by their counts."""

    direction = "lower"

    bins: Annotated[int, Field(ge=1, le=1000)] = 15
    """They are of equal width, and each includes its upper edge."""

    def update(self, state: Array | None, samples: Samples) -> Array:
        return super().update(state, single_labels(samples))

    def terms(self, samples: Samples) -> Array:
        """A 1 that counts the sample, and then each bin's excess of confidence."""
        true, z = samples.inputs
        confidence = 1 / exponentials(z).sum(1)
        bins = np.searchsorted(np.arange(self.bins) / self.bins, confidence)
        terms = np.zeros((len(z), 1 + self.bins))
        terms[:, 0] = 1
        terms[np.arange(len(z)), bins] = confidence - (true == z.argmax(1))
        return terms

    def score(self, sums: Array) -> Array:
        return np.asarray(np.abs(sums[:, 1:]).sum(1) / sums[:, 0])

    def bias(self, state: Array, weights: Array) -> float:
        """A bin whose excess is within its noise may have none, and yet adds to the score."""
        excess = state[:, 1:].sum(0)
        noise = (weights @ state[:, 1:]).std(0)
        return float(noise[np.abs(excess) < 3 * noise].sum() / state[:, 0].sum())


@metric("perplexity")
class Perplexity(ClassMetric, SummedMetric):
    """exp of the mean cross-entropy."""

    direction = "lower"
    bounds = (1, math.inf)
    reduced_by = "cross_entropy_with_softmax"

    def check(self, *arguments: Argument) -> None:
        super().check(*arguments)
        if math.prod((z := arguments[1]).shape[:-1]) != 1:
            raise ValueError(f"{z}, not one score for each class")

    def terms(self, samples: Samples) -> Array:
        return with_counts(samples.inputs[0].ravel())

    def score(self, sums: Array) -> Array:
        return np.asarray(np.exp(sums[:, 0] / sums[:, 1]))
