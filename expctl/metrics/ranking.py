"""Metrics of how well the scores of a class rank its samples above the others."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Samples, Scarcity, independent, metric
from expctl.metrics.classes import MultilabelMetric, exponentials, multiple_labels, single_labels
from expctl.metrics.kept import LinearisedMetric, joined_blocks

_LEAST_FREEDOM = 4
"""With less, one class of a single sample would make the interval of many classes useless."""


class RankingMetric(MultilabelMetric, LinearisedMetric):
    """The mean over the classes of a score of one class against the rest.

    The state holds z as the network gave it, and only one class at a time is widened and sorted.
    """

    @abstractmethod
    def of_class(self, positives: Array, negatives: Array) -> tuple[float, Array, Array]:
        """From sorted scores: the result, and its derivative by the weight of each of them."""

    def kept(self, samples: Samples) -> Samples:
        return multiple_labels(samples) if self.multilabel else single_labels(samples)

    def score_and_slopes(self, state: list[Samples]) -> tuple[float, Array]:
        found = [self._of_sides(state, *each) for each in self._classes(state)]
        if not found:
            return math.nan, np.zeros(state[0].block_count)
        results, slopes = zip(*found, strict=True)
        return float(np.mean(results)), np.mean(slopes, 0)

    def _of_sides(
        self, state: list[Samples], is_positive: Array, parts: Iterable[Array]
    ) -> tuple[float, Array]:
        """One class's result, and its slope for each block."""
        positives, negatives, blocks = _sorted_sides(state, is_positive, parts)
        result, *by_sample = self.of_class(positives, negatives)
        slopes = np.zeros(state[0].block_count)
        for side_blocks, values in zip(blocks, by_sample, strict=True):
            np.add.at(slopes, side_blocks, values)
        return result, slopes

    def scarcity(self, state: list[Samples], group_size: float) -> Scarcity:
        """Satterthwaite's freedom: each class adds a variance in inverse proportion to its size."""
        if not len(sizes := self._class_sizes(state, group_size)):
            return Scarcity()
        variances = 1 / sizes
        freedom = float(variances.sum() ** 2 / (variances**3).sum()) - 1
        return Scarcity(float(sizes.min()), max(freedom, _LEAST_FREEDOM))

    def _class_sizes(self, state: list[Samples], group_size: float) -> Array:
        rows = state[0].block_count if group_size > 1 else 1  # Only groups need the blocks apart.
        counts = np.zeros((rows, 2 * state[0].inputs[1].shape[1]))
        for samples in state:
            true, blocks = samples.inputs[0], samples.blocks % rows
            if self.multilabel:
                np.add.at(counts, blocks, np.hstack([true, ~true]))
            else:
                np.add.at(counts, (blocks, true), 1)
        sizes = independent(counts, group_size)
        return np.asarray(sizes[sizes > 0])

    def _classes(self, state: list[Samples]) -> Iterator[tuple[Array, Iterable[Array]]]:
        """For each class that is scored: which samples are of it, and each minibatch's scores."""
        true = np.concatenate([samples.inputs[0] for samples in state])
        parts = [samples.inputs[1] for samples in state]
        if self.multilabel:
            for label in range(true.shape[1]):
                yield true[:, label], [z[:, label] for z in parts]
            return
        scales = [(z.max(1), exponentials(z).sum(1)) for z in parts]
        for label in [1] if parts[0].shape[1] == 2 else np.flatnonzero(np.bincount(true)).tolist():
            probabilities = (
                np.exp(z[:, label].astype(np.float64) - top) / total
                for z, (top, total) in zip(parts, scales, strict=True)
            )
            yield true == label, probabilities


@metric("auc")
class Auc(RankingMetric):
    """The area under the ROC curve of softmax(z): for the second of two classes, and for more
    the mean of each class that occurs against the rest."""

    undefined_if = "a label is the same for all samples of this data set"

    def of_class(self, positives: Array, negatives: Array) -> tuple[float, Array, Array]:
        if not (len(positives) and len(negatives)):
            return math.nan, np.zeros(len(positives)), np.zeros(len(negatives))
        wins, losses = _share_below(positives, negatives), _share_below(negatives, positives)
        area = float(wins.mean())
        return area, (wins - area) / len(positives), (1 - area - losses) / len(negatives)


@metric("average_precision")
class AveragePrecision(RankingMetric):
    """The mean precision at each positive sample's probability: for the second of two classes,
    and for more the mean of each class that occurs against the rest."""

    def of_class(self, positives: Array, negatives: Array) -> tuple[float, Array, Array]:
        if not (count := len(positives)):
            return 0.0, np.zeros(0), np.zeros(len(negatives))
        # With each positive sample's score as the threshold:
        accepted = count - np.searchsorted(positives, positives)
        precision = accepted.astype(np.float64)
        accepted += len(negatives) - np.searchsorted(negatives, positives)
        precision /= accepted
        result = float(precision.mean())

        def over_thresholds_met(scores: Array, changes: Array) -> Array:
            running = np.r_[0, np.cumsum(changes / accepted) / count]
            return np.asarray(running[np.searchsorted(positives, scores, "right")])

        of_positives = over_thresholds_met(positives, 1 - precision)
        of_positives += (precision - result) / count
        return result, of_positives, over_thresholds_met(negatives, -precision)


def _sorted_sides(
    state: list[Samples], is_positive: Array, parts: Iterable[Array]
) -> tuple[Array, Array, tuple[Array, Array]]:
    """The positive and the negative samples' scores in rising order, and the blocks of both."""
    scores = np.concatenate(list(parts))
    order = scores.argsort()
    scores.sort()
    is_positive, blocks = is_positive[order], joined_blocks(state)[order]
    return scores[is_positive], scores[~is_positive], (blocks[is_positive], blocks[~is_positive])


def _share_below(scores: Array, others: Array) -> Array:
    """For each score, the share of the sorted others that are lower. An equal one counts half."""
    twice = np.searchsorted(others, scores)
    twice += np.searchsorted(others, scores, "right")
    return twice / (2 * len(others))
