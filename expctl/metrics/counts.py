"""Metrics of how often each class is the true one, the predicted one, and both."""

from abc import abstractmethod
from typing import Literal

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Argument, Samples, Scarcity, independent, metric
from expctl.metrics.classes import ClassMetric, MultilabelMetric, multiple_labels, single_labels
from expctl.metrics.summed import SummedMetric, added_by_block, share, with_counts

_UNSEEN = 1.96**2
"""So often an outcome may be due and yet not occur, by Wilson's 95% interval."""


@metric("accuracy")
class Accuracy(MultilabelMetric, SummedMetric):
    """The share of samples whose largest score is the label's, or with all labels right."""

    def update(self, state: Array | None, samples: Samples) -> Array:
        read = multiple_labels if self.multilabel else single_labels
        return super().update(state, read(samples))

    def terms(self, samples: Samples) -> Array:
        true, z = samples.inputs
        return with_counts((true == (z > 0)).all(1) if self.multilabel else true == z.argmax(1))

    def score(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]


class ClassCounts(ClassMetric, SummedMetric):
    """The sums are [(right, true, predicted), class]."""

    def update(self, state: Array | None, samples: Samples) -> Array:
        if self.is_multilabel:
            return added_by_block(state, self.terms(multiple_labels(samples)), samples)
        samples = single_labels(samples)
        (true, z), blocks = samples.inputs, samples.blocks
        if state is None:
            state = np.zeros((samples.block_count, 3, z.shape[1]))
        predicted = z.argmax(1)
        right = true == predicted
        np.add.at(state[:, 0], (blocks[right], true[right]), 1)
        np.add.at(state[:, 1], (blocks, true), 1)
        np.add.at(state[:, 2], (blocks, predicted), 1)
        return state

    def terms(self, samples: Samples) -> Array:
        true, z = samples.inputs
        return np.stack([true & (z > 0), true, z > 0], 1)

    def score(self, sums: Array) -> Array:
        return self.of_counts(sums[:, 0], sums[:, 1], sums[:, 2])

    @abstractmethod
    def of_counts(self, right: Array, true: Array, predicted: Array) -> Array:
        """The score of each row, from counts as [row, class]."""

    def scarcity(self, state: Array, group_size: float) -> Scarcity:
        sizes = independent(state[:, 1], group_size)
        support = float(sizes[sizes > 0].min(initial=np.inf))
        return Scarcity(support, leeway=self.leeway(state.sum(0), sizes))

    def leeway(self, sums: Array, sizes: Array) -> tuple[float, float]:
        """With the rarest class's recall nearer to a half, and with more false alarms of it."""
        right, true, _ = sums
        if not len(occurring := np.flatnonzero(true)):
            return 0, 0
        rare, common = (
            occurring[true[occurring].argmin()],
            occurring[true[occurring].argsort(kind="stable")[-1]],
        )
        alarms = _UNSEEN * true[rare] / sizes[rare]
        hits = alarms * (true[rare] - 2 * right[rare]) / (true[rare] + alarms)
        moved = np.stack([sums, sums, sums])
        if rare != common and not self.is_multilabel:  # The predictions leave another class.
            alarms = min(alarms, right[common])
            moved[1, 2, common] -= min(hits, sums[2, common] - right[common])
            moved[2, ::2, common] -= alarms
        moved[1, ::2, rare] += hits
        moved[2, 2, rare] += alarms
        scores = self.score(moved)
        return float(scores[0] - scores.min()), float(scores.max() - scores[0])


@metric("balanced_accuracy")
class BalancedAccuracy(ClassCounts):
    """The mean recall of the classes that occur in the labels."""

    def of_counts(self, right: Array, true: Array, predicted: Array) -> Array:
        return np.asarray(share(right, true).sum(1) / (true > 0).sum(1))


@metric("matthews")
class Matthews(ClassCounts):
    """Matthews' correlation of the true and the predicted classes; 0 if either never varies."""

    bounds = (-1, 1)

    def of_counts(self, right: Array, true: Array, predicted: Array) -> Array:
        total = true.sum(1)
        covariance = right.sum(1) * total - (true * predicted).sum(1)
        variances = [(x * (total[:, None] - x)).sum(1) for x in (true, predicted)]
        return share(covariance, np.sqrt(variances[0] * variances[1]))


class _Averaging(ClassCounts):
    """The key `average`, apart so that it comes before `multilabel` among the arguments."""

    average: Literal["macro", "micro", "weighted", "binary"] = "macro"
    """`macro`: the mean over the classes that occur in labels or predictions. `micro`: of all
    counts together. `weighted`: by each class's samples. `binary`: the second of two classes."""


class AveragedRate(MultilabelMetric, _Averaging):
    """A rate that each class has, averaged over the classes."""

    @abstractmethod
    def rate(self, right: Array, true: Array, predicted: Array) -> Array:
        """The rate, element by element."""

    def check(self, *arguments: Argument) -> None:
        super().check(*arguments)
        z = arguments[1]
        fits = z.shape in ((), (1,)) if self.multilabel else z.shape[-1] == 2
        if self.average == "binary" and not fits:
            needed = "a single logit" if self.multilabel else "two classes"
            raise ValueError(f"{z}, but average='binary' is for {needed}")

    def leeway(self, sums: Array, sizes: Array) -> tuple[float, float]:
        """None where a rare class counts no more than its samples do."""
        if self.average in ("micro", "weighted"):
            return 0, 0
        return super().leeway(sums, sizes)

    def of_counts(self, right: Array, true: Array, predicted: Array) -> Array:
        if self.average == "micro":
            return self.rate(right.sum(1), true.sum(1), predicted.sum(1))
        rates = self.rate(right, true, predicted)
        if self.average == "binary":
            return rates[:, -1]
        weights = true if self.average == "weighted" else (true + predicted > 0) | self.multilabel
        return share((rates * weights).sum(1), weights.sum(1))


@metric("precision")
class Precision(AveragedRate):
    """The share of a class's predictions that are right; 0 if there are none."""

    def rate(self, right: Array, true: Array, predicted: Array) -> Array:
        return share(right, predicted)


@metric("recall")
class Recall(AveragedRate):
    """The share of a class's samples that are found; 0 if there are none."""

    def rate(self, right: Array, true: Array, predicted: Array) -> Array:
        return share(right, true)


@metric("f1")
class F1(AveragedRate):
    """The harmonic mean of a class's precision and recall."""

    def rate(self, right: Array, true: Array, predicted: Array) -> Array:
        return share(2 * right, true + predicted)
