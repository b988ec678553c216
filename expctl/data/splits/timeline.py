"""Splits in order of time, in which all of a data set is earlier than all of the next."""

from collections.abc import Sequence

import numpy as np

from expctl.core.streams import Array
from expctl.data.splits.drawn import PART, size_of

LEFT_OUT = -1


def group_starts(starts: Array, groups: Array) -> Array:
    """For each record, when its group begins."""
    earliest = np.full(groups.max() + 1, np.inf)
    np.minimum.at(earliest, groups, starts)
    return earliest[groups]


def cut(starts: Array, ends: Array, fractions: Sequence[float], gap: int) -> Array:
    """Each record's data set: the latest for the first fraction, and last the earliest rest.

    Records with equal `starts` stay together. One whose end reaches a later data set is left out.
    """
    return _cut(starts, ends, fractions, gap, None, np.ones(len(starts), bool))


def cut_fold(
    starts: Array, ends: Array, fractions: Sequence[float], gap: int, folds: int, fold: int
) -> Array:
    """Like `cut`, where the first data set is one of `folds` periods that follow an earliest one.

    The other fractions are of the records up to that period's end. Later ones are left out.
    """
    count = len(starts)
    places = count - (count // (folds + 1)) * np.arange(folds, 0, -1)
    borders = [*_borders(starts, places), np.inf]
    return _cut(starts, ends, fractions, gap, borders[fold], starts < borders[fold + 1])


def _cut(
    starts: Array,
    ends: Array,
    fractions: Sequence[float],
    gap: int,
    first_border: float | None,
    left: Array,
) -> Array:
    parts, count = np.full(len(starts), LEFT_OUT, PART), int(left.sum())
    for part, fraction in enumerate(fractions):
        if part or first_border is None:
            place = left.sum() - size_of(fraction, count)
            border = _borders(starts[left], np.array([place]))[0]
        else:
            border = first_border
        parts[left & (starts >= border)] = part
        left = left & (ends < border)
        if gap:
            left &= ends < (np.sort(ends[left])[-gap] if gap < left.sum() else -np.inf)
    parts[left] = len(fractions)
    return parts


def _borders(starts: Array, places: Array) -> list[float]:
    """For each rising place in order of time, the nearest at which a new time begins.

    No two are the same. They are infinite where the different times run out.
    """
    times, counts = np.unique(starts, return_counts=True)
    before = np.cumsum(counts) - counts
    borders, at = [], 0
    for number, place in enumerate(places):
        last = max(len(times) - len(places) + number, at + 1)
        distances = np.abs(before[at + 1 : last + 1] - place)
        at += 1 + (int(distances.argmin()) if len(distances) else 0)
        borders.append(float(times[at]) if at < len(times) else np.inf)
    return borders
