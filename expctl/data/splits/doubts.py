"""Where a division is not what its keys lead one to expect."""

from collections.abc import Iterator

import numpy as np

from expctl.core.errors import Problem
from expctl.core.wording import counted
from expctl.data.options import ReaderOptions
from expctl.data.splits.facts import Labels
from expctl.data.splits.split import Division

_NAMED = 5
_TOO_LARGE = 1.25
"""A group of so many times a data set's share cannot be held out without distorting it."""


def unused_keys(reader: ReaderOptions, data_set: str) -> Iterator[Problem]:
    """The keys that a config may well inherit, and that its other keys leave without effect."""
    keys = reader.split
    if data_set == "test" and keys.folds and "test" in reader.files:
        yield Problem("reader.files.test", "is not read: each fold of train is the test")
    if keys.seed is not None and (keys.time is not None or keys.names_data_sets):
        yield Problem("reader.split.seed", "does nothing, since this split draws nothing")
    if data_set == "train" and not reader.is_part("train"):
        for key in keys.model_dump(include={"stratify", "gap"}, exclude_defaults=True):
            yield Problem(f"reader.split.{key}", "does nothing, since nothing is held out of train")


def doubts(division: Division) -> Iterator[Problem]:
    facts, keys = division.facts, division.split.keys
    for fault in facts.skipped[:_NAMED]:
        yield Problem("reader.split", f"{fault}; the record is skipped")
    if len(facts.skipped) > _NAMED:
        yield Problem("reader.split", f"{len(facts.skipped) - _NAMED:,} more records are skipped")
    if facts.classes:
        yield from _rare_classes(division, facts.classes)
    if facts.groups and keys.column is None:
        yield from _large_groups(division, facts.groups)
    if facts.times and keys.column is None:
        yield from _left_out(division)


def _rare_classes(division: Division, classes: Labels) -> Iterator[Problem]:
    parts, folds = division.parts[division.facts.usable], division.split.keys.folds
    lacking = {
        name: np.bincount(classes.codes[parts == part], minlength=len(classes)) == 0
        for part, name in enumerate(division.names)
    }
    groups, spread = division.facts.groups, classes.sizes
    if groups:
        pairs = np.unique(classes.codes.astype(np.int64) * len(groups) + groups.codes)
        spread = np.bincount(pairs // len(groups))
    if folds:
        lacking["the test of some folds"] = lacking.pop("test") | (spread < folds)
    rare = np.flatnonzero(np.any(list(lacking.values()), axis=0))
    for code in rare[np.argsort(classes.sizes[rare], kind="stable")][:_NAMED]:
        found = counted(classes.sizes[code], "record")
        found += f" in {counted(spread[code], 'group')}" if groups else ""
        absent = " or in ".join(name for name, lacks in lacking.items() if lacks[code])
        message = f"the class {classes.name(code)!r} has only {found}, and none is in {absent}"
        yield Problem("reader.split.stratify", message)
    if len(rare) > _NAMED:
        message = f"{len(rare) - _NAMED:,} more classes are too rare to be in every data set"
        yield Problem("reader.split.stratify", message)


def _large_groups(division: Division, groups: Labels) -> Iterator[Problem]:
    shares, count = division.split.shares, len(groups.codes)
    smallest, largest = min(shares, key=shares.__getitem__), int(groups.sizes.argmax())
    due = max(1, round(shares[smallest] * count))
    if too_large := int((groups.sizes > _TOO_LARGE * due).sum()):
        yield Problem(
            "reader.split.group",
            f"the group {groups.name(largest)!r} has {groups.sizes[largest]:,} of the {count:,} "
            f"records, too large for the {due:,} that {smallest} is due"
            + f"; so are {too_large - 1:,} more"
            * (too_large > 1),
        )


def _left_out(division: Division) -> Iterator[Problem]:
    facts, keys = division.facts, division.split.keys
    assert facts.times is not None
    parts, (starts, ends) = division.parts[facts.usable], facts.times
    if facts.groups is None and np.array_equal(starts, ends):
        return
    if not keys.folds and (count := int((parts < 0).sum())):
        what = "group" if facts.groups else "sequence"
        message = f"they reach into the period of a later data set than that of their {what}"
        message += ", or lie in the gap" * bool(keys.gap)
        yield Problem("reader.split.time", f"{count:,} records are left out: {message}")
