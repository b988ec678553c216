"""Splits that draw single records at random: plain ones, and those that keep classes' shares.

Each function gives, for every record, the number of its data set or fold.
"""

from collections.abc import Sequence

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array

PART = np.int16
"""The type of those numbers."""
_SLACK = 1e-9
"""A product that is whole but for rounding counts as whole."""


def size_of(fraction: float, count: int) -> int:
    """How many of so many records a held-out data set is due."""
    return max(1, round(fraction * count))


def draw(count: int, fractions: Sequence[float], seed: int) -> Array:
    """A data set for each fraction, then the rest. None depends on the fractions after it."""
    shuffled = generator(seed, "holdout").permutation(count)
    parts, start = np.full(count, len(fractions), PART), 0
    for part, fraction in enumerate(fractions):
        end = start + size_of(fraction, count)
        parts[shuffled[start:end]] = part
        start = end
    return parts


def deal(classes: Array, folds: int, seed: int) -> Array:
    """Folds whose sizes, and whose counts of each class, differ by 1 at most."""
    parts = np.empty(len(classes), PART)
    parts[_by_class(classes, generator(seed, "folds"))] = np.arange(len(classes)) % folds
    return parts


def draw_stratified(
    classes: Array,
    fractions: Sequence[float],
    seed: int,
    first: Array | None = None,
    fold: int = 0,
) -> Array:
    """Like `draw`, with each class's count in each data set, the rest too, within 1 of its share.

    `first` marks the records of the first data set, where a `fold` has settled them.
    """
    random = generator(seed, "stratify", fold)
    order, sizes = _by_class(classes, random), np.bincount(classes)
    ties = random.permutation(len(sizes))
    parts, counts = np.zeros(len(classes), PART), []
    taken = np.zeros_like(sizes)
    if first is not None:
        order, taken = order[~first[order]], np.bincount(classes[first], minlength=len(sizes))
    for part in range(first is not None, len(fractions)):
        due = size_of(fractions[part], len(classes))
        counts.append(_quotas(sizes, taken, fractions[: part + 1], due, ties))
        taken = taken + counts[-1]
    runs = np.stack([*counts, sizes - taken], axis=1)
    numbers = np.arange(first is not None, len(fractions) + 1, dtype=PART)
    parts[order] = np.repeat(np.tile(numbers, len(sizes)), runs.ravel())
    return parts


def _by_class(classes: Array, random: np.random.Generator) -> Array:
    """The records class by class, and shuffled within each."""
    shuffled = random.permutation(len(classes))
    ordered: Array = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return ordered


def _quotas(sizes: Array, taken: Array, fractions: Sequence[float], due: int, ties: Array) -> Array:
    """Each class's count in the last of these data sets, after the earlier have `taken` theirs.

    Both the count and the sum with `taken` are their share, rounded up or down. Where there is a
    choice, the classes that are furthest behind round up until the total is as `due`.
    """
    own, together = sizes * fractions[-1], sizes * sum(fractions)
    low = np.maximum(np.floor(own + _SLACK), np.floor(together + _SLACK) - taken).astype(np.int64)
    high = np.minimum(np.ceil(own - _SLACK), np.ceil(together - _SLACK) - taken)
    may_rise = np.flatnonzero((high > low) & (taken + low + 1 < sizes))  # One stays for training.
    behind = (together - taken - low)[may_rise]
    low[may_rise[np.lexsort((ties[may_rise], -behind))[: max(due - low.sum(), 0)]]] += 1
    if not low.any() and (left := sizes - taken).max() > 1:  # Of very few records, one is due.
        low[left.argmax()] = 1
    quotas: Array = low
    return quotas
