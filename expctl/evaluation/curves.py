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
"""The thresholds are evenly spaced in asinh(log-odds), up to so far on each side of 0."""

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
        p, positive = probabilities(z, self.scale), labels > 0.5
        kept = ~np.isnan(p).any(1)
        if self.scale == "softmax":
            positive = labels.argmax(1)[:, None] == np.arange(p.shape[1])
            kept &= labels.any(1)
        p, positive = (x[kept, int(self._is_binary) :] for x in (p, positive))
        spread = np.arcsinh(np.log(p / (1 - p))) / _REACH
        steps = ((spread + 1) * (_THRESHOLDS / 2)).clip(0, _THRESHOLDS - 1).astype(np.intp)
        sides = 2 * np.arange(p.shape[1]) + positive
        np.add.at(self._counts.reshape(-1), (sides * _THRESHOLDS + steps).ravel(), 1)
        if self._by_largest:
            p, positive = p.max(1), positive[np.arange(len(p)), p.argmax(1)]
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
