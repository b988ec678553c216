"""A split as a value, and the division of a file's records that follows from it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.lineage import TrainedOn
from expctl.core.streams import VALIDATION, Array
from expctl.core.wording import counted
from expctl.data.splits import drawn, groups, timeline
from expctl.data.splits.facts import Facts, Labels
from expctl.data.splits.naming import named_data_sets, named_folds
from expctl.data.splits.options import DEFAULT_SEED, SplitOptions

_HASH = "hash"


@dataclass(frozen=True)
class Split:
    """One way to divide a file."""

    fractions: Mapping[str, float]
    """The fractions of `holdout` that no other key replaces."""
    keys: SplitOptions

    @classmethod
    def of_training(cls, training: TrainedOn) -> "Split":
        keys = {key: value for key, value in training.split.items() if key != _HASH}
        return cls(training.holdout, SplitOptions.model_validate(keys))

    @property
    def seed(self) -> int:
        return DEFAULT_SEED if self.keys.seed is None else self.keys.seed

    @property
    def given(self) -> dict[str, Any]:
        """The keys that are set, and the seed in any case."""
        return {"seed": self.seed} | self.keys.model_dump(exclude_defaults=True)

    @property
    def is_plain(self) -> bool:
        """Whether the seed and the number of records alone decide it."""
        return len(self.given) == 1

    @property
    def shares(self) -> dict[str, float]:
        """The held-out data sets, as they are drawn: `test` first, so that no other moves it."""
        shares = dict(self.fractions) | ({"test": 1 / self.keys.folds} if self.keys.folds else {})
        last = VALIDATION if self.keys.time is not None else None  # It lies next to `train`.
        return {n: shares[n] for n in sorted(shares, key=lambda n: (n != "test", n == last, n))}


@dataclass(frozen=True)
class Division:
    """Which of a file's records are in which data set."""

    split: Split
    facts: Facts
    names: tuple[str, ...]
    parts: Array
    """Each record's place in `names`, or -1 if it is in no data set."""

    def records(self, data_set: str) -> Array:
        """The numbers of a data set's records, in file order."""
        if data_set not in self.names:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self.parts == self.names.index(data_set))

    def remembered(self, data_set: str) -> dict[str, Any]:
        """The keys, with a hash of the records where the reader's other keys could change them."""
        if self.split.is_plain:
            return self.split.given
        return self.split.given | {_HASH: records_hash(self.records(data_set))}


def records_hash(records: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(records, "<i8").data).hexdigest()[:32]


def divide(split: Split, facts: Facts) -> Division:
    """Raises a `Refusal` if the records cannot be divided as the split promises."""
    if split.keys.folds and split.keys.fold is None:
        raise Refusal.of("reader.split.fold", "is needed for a single run of one of the folds")
    parts = np.full(facts.count, timeline.LEFT_OUT, drawn.PART)
    if split.keys.names_data_sets:
        names, parts[facts.usable] = named_data_sets(facts)
    else:
        names = (*split.shares, "train")
        parts[facts.usable] = (_at_random if facts.times is None else _in_time)(split, facts)
    return Division(split, facts, names, parts)


def _at_random(split: Split, facts: Facts) -> Array:
    fractions, seed, fold = list(split.shares.values()), split.seed, split.keys.fold or 0
    count = int(facts.usable.sum())
    if split.is_plain:
        return drawn.draw(count, fractions, seed)
    classes = np.zeros(count, np.int32) if facts.classes is None else facts.classes.codes
    first = _fold_of_each(split, facts, classes) == fold if split.keys.folds else None
    if facts.groups is None:
        return drawn.draw_stratified(classes, fractions, seed, first, fold)
    in_first = 1 if first is None else len(np.unique(facts.groups.codes[first]))
    _need_groups(facts, facts.groups, in_first + len(fractions), "data set")
    return groups.draw_groups(facts.groups.codes, classes, fractions, seed, first, fold)


def _fold_of_each(split: Split, facts: Facts, classes: Array) -> Array:
    folds = split.keys.folds
    assert folds is not None
    if facts.named is not None:
        return named_folds(facts, folds)
    if facts.groups is not None:
        _need_groups(facts, facts.groups, folds, "fold")
        return groups.deal_groups(facts.groups.codes, classes, folds, split.seed)
    if len(classes) < folds:
        raise Refusal.of("reader.split.folds", f"{facts.path} has only {len(classes)} records")
    return drawn.deal(classes, folds, split.seed)


def _need_groups(facts: Facts, found: Labels, needed: int, part: str) -> None:
    if len(found) < needed:
        largest = int(found.sizes.argmax())
        raise Refusal.of(
            "reader.split.group",
            f"{facts.path} has {counted(len(found), 'group')}, too few to give each "
            f"{part} one; the largest, {found.name(largest)!r}, has {found.sizes[largest]:,} of "
            f"its {len(found.codes):,} records",
        )


def _in_time(split: Split, facts: Facts) -> Array:
    assert facts.times is not None
    keys, fractions = split.keys, list(split.shares.values())
    starts, ends = facts.times
    if facts.groups is not None:
        starts = timeline.group_starts(starts, facts.groups.codes)
    if (different := len(np.unique(starts))) < len(fractions) + (keys.folds or 1):
        what = "records" if facts.groups is None else "groups"
        raise Refusal.of(
            "reader.split.time",
            f"the {what} of {facts.path} begin at only {different:,} different "
            f"time{'s' * (different > 1)}, too few to give each data set"
            f"{' and fold' * bool(keys.folds)} a period of its own",
        )
    if keys.folds:
        return timeline.cut_fold(starts, ends, fractions, keys.gap, keys.folds, keys.fold or 0)
    return timeline.cut(starts, ends, fractions, keys.gap)
