"""One node's metric, with what it has seen of a data set so far."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.evaluation.intervals import Estimate, Resampling
from expctl.metrics.base import Metric, Samples


@dataclass
class Seen:
    """The part of a tally that ranks send one another."""

    state: Any = None
    samples: int = 0
    has_nan: bool = False
    """Whether a NaN was seen. The score is then NaN, or it would pass for the first class."""


@dataclass
class Tally:
    """Keeps a metric's state, and spares the metric empty minibatches and NaN."""

    name: str
    metric: Metric[Any]
    seen: Seen = field(default_factory=Seen)

    def update(self, samples: Samples) -> None:
        seen = self.seen
        seen.samples += len(samples.blocks)
        seen.has_nan = seen.has_nan or any(np.isnan(x).any() for x in samples.inputs)
        if len(samples.blocks) and not seen.has_nan:
            try:
                with np.errstate(all="ignore"):
                    seen.state = self.metric.update(seen.state, samples)
            except ValueError as error:
                raise ExpctlError(f"{self.name} cannot be scored: {error}") from error

    def merge(self, other: Seen) -> None:
        seen = self.seen
        seen.samples += other.samples
        seen.has_nan |= other.has_nan
        if seen.state is None:
            seen.state = other.state
        elif other.state is not None:
            with np.errstate(all="ignore"):
                seen.state = self.metric.merge(seen.state, other.state)

    def result(self) -> float:
        if self.seen.state is None or self.seen.has_nan:
            return math.nan
        with np.errstate(all="ignore"):
            return float(self.metric.result(self.seen.state))

    @property
    def why_undefined(self) -> str:
        return "its arguments hold NaN" if self.seen.has_nan else self.metric.undefined_if

    def estimate(self, resampling: Resampling) -> Estimate | None:
        """The score with its resamples, if it is a number and the metric can be resampled."""
        if not math.isfinite(value := self.result()):
            return None
        metric, state = self.metric, self.seen.state
        with np.errstate(all="ignore"):
            resampled = metric.resampled(state, resampling.weights)
        if resampled is None:
            return None
        return Estimate(
            value,
            resampled,
            resampling.units,
            metric.bounds,
            *metric.scarcity(state, resampling.group_size),
            bias=(metric.bias(state, resampling.weights), 0),
        )
