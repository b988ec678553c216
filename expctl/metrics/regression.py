"""Metrics of numbers. With several elements in a sample, each is the mean of their scores."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Metric, Samples, metric
from expctl.metrics.kept import LinearisedMetric, joined_blocks
from expctl.metrics.summed import SummedMetric, added_by_block, with_counts

_CONSTANT = "the target or the prediction is the same for all samples"


def _elements(samples: Samples) -> list[Array]:
    """The target and the prediction, as [sample, element] in double precision."""
    return [x.reshape(len(x), -1).astype(np.float64) for x in samples.inputs]


@metric("rmse")
class Rmse(SummedMetric):
    """The root of the mean squared error."""

    direction = "lower"
    bounds = (0, math.inf)

    def terms(self, samples: Samples) -> Array:
        return with_counts(np.subtract(*_elements(samples)) ** 2)

    def score(self, sums: Array) -> Array:
        return np.asarray(np.sqrt(sums[:, 0] / sums[:, 1]).mean(1))


@metric("mae")
class Mae(SummedMetric):
    """The mean absolute error."""

    direction = "lower"
    bounds = (0, math.inf)

    def terms(self, samples: Samples) -> Array:
        return with_counts(np.abs(np.subtract(*_elements(samples))).mean(1))

    def score(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]


@dataclass(frozen=True)
class _Moments:
    """Sums about the first sample: about 0, values far from it would lose every digit."""

    origin: Array
    """[(target, prediction), element]."""
    sums: Array
    """[block, (1, t, p, t², p², t·p, squared error), element]."""


@dataclass(frozen=True)
class _Spread:
    """Sums of squares and products about the means, each as [row, element]."""

    target: Array
    prediction: Array
    product: Array
    error: Array


class MomentMetric(Metric[_Moments]):
    """A metric of the variances of targets and predictions."""

    direction = "higher"

    @abstractmethod
    def of_spread(self, spread: _Spread) -> Array:
        """Each element's score."""

    def update(self, state: _Moments | None, samples: Samples) -> _Moments:
        target, prediction = _elements(samples)
        origin = state.origin if state else np.stack([target[0], prediction[0]])
        t, p = target - origin[0], prediction - origin[1]
        terms = [np.ones_like(t), t, p, t * t, p * p, t * p, (target - prediction) ** 2]
        sums = added_by_block(state.sums if state else None, np.stack(terms, 1), samples)
        return _Moments(origin, sums)

    def merge(self, first: _Moments, second: _Moments) -> _Moments:
        (a, b), (n, t, p, tt, pp, tp, error) = second.origin - first.origin, _terms(second.sums)
        squares = [tt + a * (2 * t + n * a), pp + b * (2 * p + n * b)]
        moved = [n, t + n * a, p + n * b, *squares, tp + a * p + b * t + n * a * b, error]
        return _Moments(first.origin, first.sums + np.stack(moved, 1))

    def result(self, state: _Moments) -> float:
        return float(self.resampled(state, np.ones((1, len(state.sums))))[0])

    def resampled(self, state: _Moments, weights: Array) -> Array:
        n, t, p, tt, pp, tp, error = _terms(np.tensordot(weights, state.sums, 1))
        spread = _Spread(_about_mean(tt, t, n), _about_mean(pp, p, n), tp - t * p / n, error)
        return np.asarray(self.of_spread(spread).mean(1))


def _terms(sums: Array) -> Array:
    return sums.swapaxes(0, 1)


def _about_mean(squares: Array, total: Array, count: Array) -> Array:
    """The sum of squared deviations, which is 0 where only rounding is left of it."""
    deviations = squares - total * total / count
    return np.where(deviations <= 1e-13 * squares, 0, deviations)


@metric("r2")
class R2(MomentMetric):
    """The share of the target's variance that is explained. For a constant target it is 1 if
    the prediction is exact, and else 0."""

    bounds = (-math.inf, 1)

    def of_spread(self, spread: _Spread) -> Array:
        return np.where(spread.target == 0, spread.error == 0, 1 - spread.error / spread.target)


@metric("pearson")
class Pearson(MomentMetric):
    """Pearson's correlation."""

    bounds = (-1, 1)
    undefined_if = _CONSTANT

    def of_spread(self, spread: _Spread) -> Array:
        scale = np.sqrt(spread.target) * np.sqrt(spread.prediction)
        return np.where(scale == 0, np.nan, np.clip(spread.product / scale, -1, 1))


@metric("spearman")
class Spearman(LinearisedMetric):
    """Spearman's correlation of the ranks. Equal values share the mean of their ranks."""

    direction = "higher"
    bounds = (-1, 1)
    undefined_if = _CONSTANT

    def score_and_slopes(self, state: list[Samples]) -> tuple[float, Array]:
        blocks, count = joined_blocks(state), state[0].block_count
        sides = [[s.inputs[side].reshape(len(s.blocks), -1) for s in state] for side in (0, 1)]
        results, slopes = [], np.zeros(count)
        for element in range(sides[0][0].shape[1]):
            columns = (np.concatenate([part[:, element] for part in side]) for side in sides)
            result, by_sample = _rank_correlation(*map(_levels, columns))
            results.append(result)
            slopes += np.bincount(blocks, by_sample, count)
        return float(np.mean(results)), slopes / len(results)


def _levels(values: Array) -> Array:
    """For each value, how many distinct ones are lower."""
    return np.unique(values, return_inverse=True)[1]


def _sum_below(levels: Array, values: Array | None = None) -> Array:
    """For each sample, the sum of the values (default: 1) at lower levels and half at its own."""
    sums = np.bincount(levels, values)
    return np.asarray((np.cumsum(sums) - sums / 2)[levels])


def _rank_correlation(first: Array, second: Array) -> tuple[float, Array]:
    """The correlation of the ranks of two columns of levels, and its slope by sample weight."""
    a, b = (_sum_below(levels) - len(levels) / 2 for levels in (first, second))
    if not (a.any() and b.any()):
        return math.nan, np.zeros(len(a))
    a_size, b_size = np.linalg.norm(a), np.linalg.norm(b)
    a, b = a / a_size, b / b_size
    result = float(np.clip(a @ b, -1, 1))
    # A sample's weight counts in the sums, and also raises the ranks of the samples above it.
    slopes = a * b - result * (a * a + b * b) / 2
    slopes -= _sum_below(first, b - result * a) / a_size
    slopes -= _sum_below(second, a - result * b) / b_size
    return result, slopes
