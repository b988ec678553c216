"""One node's metric, with what it has seen of a data set so far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.evaluation.intervals import Estimate, Resampling
from expctl.metrics.base import Metric, Samples


@dataclass
class Tally:
    """Keeps a metric's state, and spares the metric empty minibatches and NaN."""

    name: str
    metric: Metric[Any]
    state: Any = None
    samples: int = 0
    saw_nan: bool = False
    """If so the score is NaN, where the largest of some NaNs would pass for the first class."""

    def update(self, samples: Samples) -> None:
        self.samples += len(samples.blocks)
        self.saw_nan = self.saw_nan or any(np.isnan(x).any() for x in samples.inputs)
        if len(samples.blocks) and not self.saw_nan:
            try:
                with np.errstate(all="ignore"):
                    self.state = self.metric.update(self.state, samples)
            except ValueError as error:
                raise ExpctlError(f"{self.name} cannot be scored: {error}") from error

    def merge(self, other: "Tally") -> None:
        self.samples += other.samples
        self.saw_nan |= other.saw_nan
        if self.state is None:
            self.state = other.state
        elif other.state is not None:
            with np.errstate(all="ignore"):
                self.state = self.metric.merge(self.state, other.state)

    def result(self) -> float:
        if self.state is None or self.saw_nan:
            return math.nan
        with np.errstate(all="ignore"):
            return float(self.metric.result(self.state))

    def estimate(self, resampling: Resampling) -> Estimate | None:
        """The score with its resamples, if it is a number and the metric can be resampled."""
        if not math.isfinite(value := self.result()):
            return None
        metric, state = self.metric, self.state
        with np.errstate(all="ignore"):
            resampled = metric.resampled(state, resampling.weights)
        if resampled is None:
            return None
        support, bias = metric.support(state), (metric.bias(state, resampling.weights), 0)
        return Estimate(value, resampled, resampling.units, metric.bounds, support, bias)
