"""A classifier's ROC, precision-recall and calibration curves, in memory that does not grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.classes import exponentials

MOST_CURVES = 8
MOST_POINTS = 150
CALIBRATION_BINS = 10
_THRESHOLDS = 4096
_REACH = 6.0
"""Half of the thresholds lie at log-odds within so far of 0. They thin out to both sides."""
_SURE = 1e6
"""The log-odds that stand for a probability of 1."""

Scale = Literal["softmax", "logits", "probabilities"]
"""What the scores are: of one class among several, or each of a yes or no of its own."""


def probabilities(z: Array, scale: Scale) -> Array:
    """The probabilities that scores stand for, as [sample, class]."""
    if scale == "softmax":
        found = exponentials(z)
        return np.asarray(found / found.sum(1, keepdims=True))
    return 1 / (1 + np.exp(-z.astype(float))) if scale == "logits" else z.astype(float).clip(0, 1)


@dataclass
class ClassCurves:
    """Counts of samples between thresholds. Each point of a curve is exact at its threshold."""

    scale: Scale
    names: Sequence[str]

    def __post_init__(self) -> None:
        self._is_binary = self.scale == "softmax" and len(self.names) == 2
        self._by_largest = self.scale == "softmax" and not self._is_binary
        self._counts = np.zeros((len(self.names) - self._is_binary, 2, _THRESHOLDS), np.int64)
        self._calibration = np.zeros((3, CALIBRATION_BINS))

    def update(self, labels: Array, z: Array) -> None:
        """Add samples, both as [sample, class]."""
        # With a row for each class, the sums and maxima over the classes are many times faster.
        labels, z = np.ascontiguousarray(labels.T), np.ascontiguousarray(z.T)
        odds, positive = _log_odds(z, self.scale), labels > 0.5
        kept = ~np.isnan(odds).any(0)
        if self.scale == "softmax":
            positive = _first_largest(labels)
            kept &= labels.any(0)
        if not kept.all():
            odds, positive = odds[:, kept], positive[:, kept]
        odds, positive = (x[int(self._is_binary) :] for x in (odds, positive))
        spread = odds / (np.abs(odds) + _REACH)
        places = ((spread + 1) * (_THRESHOLDS / 2)).astype(np.int32)
        places += (2 * np.arange(len(odds), dtype=np.int32)[:, None] + positive) * _THRESHOLDS
        np.add.at(self._counts.reshape(-1), places.ravel(), 1)
        if self._by_largest:
            odds, positive = odds.max(0), np.asarray((positive & _first_largest(odds)).any(0))
        p = probabilities(odds, "logits")
        bins = np.minimum(p.ravel() * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
        for row, weights in zip(
            self._calibration, (p.ravel(), positive.ravel(), None), strict=True
        ):
            row += np.bincount(bins, weights, CALIBRATION_BINS)

    def merge(self, other: "ClassCurves") -> None:
        self._counts += other._counts
        self._calibration += other._calibration

    def result(self) -> dict[str, Any]:
        """The curves of the classes with the lowest AUC, and [probability, rate, count] by bin."""
        named = zip(self.names[self._is_binary :], self._counts, strict=True)
        found = [_curves(name, *counts) for name, counts in named if counts.any(1).all()]
        worst = sorted(range(len(found)), key=lambda index: found[index][0])[:MOST_CURVES]
        return {
            "count": len(found),
            "curves": [found[index][1] for index in sorted(worst)],
            "calibrated": "largest" if self._by_largest else "each",
            "calibration": [
                [round(total / count, 4), round(hits / count, 4), int(count)]
                for total, hits, count in self._calibration.T.tolist()
                if count
            ],
        }


def _log_odds(z: Array, scale: Scale) -> Array:
    """From scores as [class, sample]. Unlike probabilities, they stay apart in single precision."""
    if scale == "softmax":
        z = (z - z.max(0)).astype(np.float32, copy=False)
        others = np.exp(z) * (lesser := ~_first_largest(z))
        # The sum over all classes but one, with nothing to cancel where that one has nearly all.
        z = z - np.log(others.sum(0) - others + lesser)
    elif scale == "probabilities":
        p = probabilities(z, scale)
        z = np.log(p / (1 - p))
    return np.asarray(z.clip(-_SURE, _SURE), np.float32)


def _first_largest(x: Array) -> Array:
    """Whether each element is the one that `argmax` picks along the first axis."""
    largest: Array = x == x.max(0)
    if np.count_nonzero(largest) == x.shape[1]:
        return largest
    return np.asarray(x.argmax(0) == np.arange(len(x))[:, None])


def _curves(name: str, negatives: Array, positives: Array) -> tuple[float, dict[str, Any]]:
    """The area under a class's ROC curve, and its curves."""
    used = np.flatnonzero(negatives + positives)[::-1]
    false, true = negatives[used].cumsum(), positives[used].cumsum()
    recall, precision = true / true[-1], true / (true + false)
    x, y = np.r_[0, false / false[-1]], np.r_[0, recall]
    return float(np.diff(x) @ (y[1:] + y[:-1])) / 2, {
        "label": name,
        "share": float(true[-1] / (true[-1] + false[-1])),
        "roc": _thinned(x, y),
        "precision_recall": _thinned(y, np.r_[precision[0], precision]),
    }


def _thinned(x: Array, y: Array) -> list[list[float]]:
    """Both ends of a curve, and points at even distances along it."""
    way = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    chosen = np.unique(np.searchsorted(way, np.linspace(0, way[-1], MOST_POINTS)))
    return list(np.stack([x[chosen], y[chosen]], 1).round(4).tolist())
