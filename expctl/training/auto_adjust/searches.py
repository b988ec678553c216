"""Searches before an epoch, by short probes: for the rate, and for the minibatch size."""

import math
from collections.abc import Callable, Sequence

from expctl.training.options import AutoAdjust

Probe = Callable[[float], float]
"""The mean criterion after training briefly with a value; NaN if that diverges."""

_GOLDEN = 0.618
_SIZE_STEP = 64


def search_rate(
    probe: Probe,
    options: AutoAdjust,
    *,
    size: int,
    share: float,
    accepted: float | None,
    earlier: Sequence[float],
    refine: bool,
) -> float:
    """The largest rate that does well enough, or with `refine` about the best one.

    `share` is how far the target lies from no training toward the last accepted criterion.
    """
    base = probe(0)
    target = max(base, share * (base if accepted is None else accepted) + (1 - share) * base)
    rate = max(earlier) / _GOLDEN**2 if earlier else 1 / (8 * _GOLDEN * math.sqrt(size))
    floor = max(0.3 * options.min_learning_rate_per_sample, 1e-300)
    while True:
        rate *= _GOLDEN
        score = probe(rate)
        if score <= target or rate <= floor:
            break
    if not refine:
        return rate
    low, high, high_score = 0.01 / size, rate, score
    low_score = probe(low)
    while high > 1.2 * low:
        if high_score <= low_score or math.isnan(low_score):
            low /= _GOLDEN
            low_score = probe(low)
        else:
            high *= _GOLDEN
            high_score = probe(high)
    return low if low_score < high_score or math.isnan(high_score) else high


def search_size(probe: Probe, low: float, high: float, margin: float) -> int:
    """The last of low·√2^k that scores within `margin` percent of the first."""
    if low > high:
        return int(high)
    count = int(2 * math.log2(high / low) + 1e-9) + 1
    exact = (low * math.sqrt(2) ** k for k in range(count))
    rounded = (int(x / _SIZE_STEP + 0.5) * _SIZE_STEP or max(1, round(x)) for x in exact)
    chosen, *larger = dict.fromkeys(min(size, int(high)) for size in rounded)
    base = probe(chosen) if larger else 0
    for size in larger:
        if not probe(size) <= base + abs(base) * margin / 100:
            break
        chosen = size
    return chosen
