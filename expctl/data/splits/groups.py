"""Splits that keep each group whole, with sizes and classes as near their shares as that allows.

Groups are dealt out at random, then moved or swapped for as long as that lowers the sum of
(count - share)² / (the class's size). The sums are of whole numbers, so every machine agrees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array
from expctl.data.columns import SparseRows, offsets_of
from expctl.data.splits.drawn import PART

_CANDIDATES = 128
"""The groups of each part that one step considers."""
_MOST_STEPS = 500
_MOST_ROUNDS = 8
_NEIGHBOURS = 10
"""A part trades groups only with so many after it."""
_GROUPS_DEALT = 400
"""Few groups are dealt several times, up to so many in all, and the best outcome is kept."""
_MOST_DEALS = 16
_RESOLUTION = 16


def draw_groups(
    groups: Array,
    classes: Array,
    fractions: Sequence[float],
    seed: int,
    first: Array | None = None,
    fold: int = 0,
) -> Array:
    """Each record's data set, as `drawn.draw_stratified` has it. Each set needs a group."""
    census = _Census.of(groups, classes)
    parts = np.zeros(len(census.sizes), PART)
    if first is not None:
        parts[groups[~first]] = 1
    for part in range(first is not None, len(fractions)):
        left = np.flatnonzero(parts == part)
        due = census.total() * fractions[part]
        shares = np.stack([due, np.maximum(census.total(left) - due, 0)])
        random = generator(seed, "group", part, fold)
        parts[left] += _balanced(census, left, shares, (1, len(fractions) - part), random)
    return parts[groups]


def deal_groups(groups: Array, classes: Array, folds: int, seed: int) -> Array:
    """Each record's fold. Each fold needs a group."""
    census = _Census.of(groups, classes)
    shares = np.tile(census.total() / folds, (folds, 1))
    everyone = np.arange(len(census.sizes))
    return _balanced(census, everyone, shares, (1,) * folds, generator(seed, "folds"))[groups]


@dataclass(frozen=True)
class _Census:
    counts: SparseRows
    """Each group's weighted count of each class."""
    sizes: Array
    commonest: Array
    """Each group's most frequent class."""

    @classmethod
    def of(cls, groups: Array, classes: Array) -> "_Census":
        class_sizes = np.bincount(classes)
        width = len(class_sizes)
        pairs, counts = np.unique(groups.astype(np.int64) * width + classes, return_counts=True)
        owners, indices = np.divmod(pairs, width)
        weights = np.round(_RESOLUTION * np.sqrt(len(classes) / np.maximum(class_sizes, 1)))
        offsets = offsets_of(np.bincount(owners))
        commonest = indices[np.lexsort((-counts, owners))[offsets[:-1]]]
        rows = SparseRows(offsets, indices, counts * weights[indices], (width,))
        return cls(rows, np.bincount(groups), commonest)

    def total(self, groups: Array | None = None) -> Array:
        rows = self.counts if groups is None else self.counts.take(groups)
        return np.bincount(rows.indices, rows.values, rows.sample_shape[0]).astype(np.float64)

    def choices(self, groups: Array) -> tuple[Array, Array]:
        """The classes that these groups have, and their counts of them, then a row of zeros."""
        rows = self.counts.take(groups)
        present, columns = np.unique(rows.indices, return_inverse=True)
        matrix = np.zeros((len(groups) + 1, len(present)))
        matrix[np.repeat(np.arange(len(groups)), np.diff(rows.offsets)), columns] = rows.values
        return present, matrix


def _balanced(
    census: _Census,
    groups: Array,
    shares: Array,
    fewest: Sequence[int],
    random: np.random.Generator,
) -> Array:
    """A part for each of these groups. Each part has a row of `shares`, and its `fewest` groups."""
    outcomes = []
    for _ in range(np.clip(_GROUPS_DEALT // (len(groups) * (len(shares) - 1)), 1, _MOST_DEALS)):
        members = _dealt(census, groups, shares.sum(axis=1), fewest, random)
        excess = np.stack([census.total(own) for own in members]) - np.round(shares)
        pairs = [(a, b) for a, b in combinations(range(len(shares)), 2) if b - a <= _NEIGHBOURS]
        for _ in range(_MOST_ROUNDS):
            trades = [_trade(census, members, excess, pair, fewest, random) for pair in pairs]
            if not any(trades):
                break
        outcomes.append((int(np.square(excess).sum()), members))
    parts = np.zeros(len(census.sizes), PART)
    for part, own in enumerate(min(outcomes, key=lambda outcome: outcome[0])[1]):
        parts[own] = part
    return parts[groups]


def _dealt(
    census: _Census,
    groups: Array,
    shares: Array,
    fewest: Sequence[int],
    random: np.random.Generator,
) -> list[Array]:
    """Each part's groups: a random run of those with each commonest class."""
    groups = random.permutation(groups)
    groups = groups[np.argsort(census.commonest[groups], kind="stable")]
    kinds, sizes = census.commonest[groups], census.sizes[groups]
    totals = np.bincount(kinds, sizes)
    places = (np.cumsum(sizes) - sizes / 2 - (np.cumsum(totals) - totals)[kinds]) / totals[kinds]
    places = (places + random.random(len(totals))[kinds]) % 1
    ends = np.cumsum(np.round(shares))
    parts = np.searchsorted(ends[:-1] / ends[-1], places)
    while (spare := np.bincount(parts, minlength=len(shares)) - fewest).min() < 0:
        parts[random.choice(np.flatnonzero(parts == spare.argmax()))] = spare.argmin()
    return [groups[parts == part] for part in range(len(shares))]


def _trade(
    census: _Census,
    members: list[Array],
    excess: Array,
    pair: tuple[int, int],
    fewest: Sequence[int],
    random: np.random.Generator,
) -> bool:
    """Make the best move or swap between two parts, again and again. False if none helps."""
    a, b = pair
    for step in range(_MOST_STEPS):
        ours, theirs = (
            random.choice(len(members[part]), min(len(members[part]), _CANDIDATES), replace=False)
            for part in pair
        )
        present, matrix = census.choices(np.concatenate([members[a][ours], members[b][theirs]]))
        given, taken = matrix[[*range(len(ours)), -1]], matrix[len(ours) :]
        # Moving d from a to b changes the sum of squares by 2 (d·d - d·lead).
        lead = (excess[a] - excess[b])[present]
        change = (given * (given - lead)).sum(axis=1)[:, None] - 2 * given @ taken.T
        change += (taken * (taken + lead)).sum(axis=1)
        if len(members[a]) <= fewest[a]:
            change[:, -1] = 0
        if len(members[b]) <= fewest[b]:
            change[-1] = 0
        out, back = np.unravel_index(change.argmin(), change.shape)
        if change[out, back] >= 0:
            return step > 0
        excess[a, present] -= given[out] - taken[back]
        excess[b, present] += given[out] - taken[back]
        leaving, coming = ours[out : out + 1], theirs[back : back + 1]
        members[a], members[b] = (
            np.append(np.delete(members[a], leaving), members[b][coming]),
            np.append(np.delete(members[b], coming), members[a][leaving]),
        )
    return True
