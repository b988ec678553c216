"""Splits that the file itself gives, in a column that names each record's data set or fold."""

import difflib

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.streams import VALIDATION, Array
from expctl.data.labels import sorted_labels
from expctl.data.splits.drawn import PART
from expctl.data.splits.facts import Facts

_KEY = "reader.split.column"
_SPELLINGS = {
    "train": ("train", "training", "trn"),
    VALIDATION: ("validation", "validate", "valid", "val", "dev", "development"),
    "test": ("test", "testing", "tst"),
}
_USUAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_MOST_DATA_SETS = 100
_LISTED = 10


def named_data_sets(facts: Facts) -> tuple[tuple[str, ...], Array]:
    """The data sets, and each record's place among them."""
    assert facts.named is not None
    values = [facts.named.name(code) for code in range(min(len(facts.named), _MOST_DATA_SETS))]
    meant = [_USUAL.get(value.casefold(), value) for value in values]
    if len(facts.named) > _MOST_DATA_SETS or not _SPELLINGS.keys() & set(meant):
        raise Refusal.of(
            _KEY,
            f"{facts.path} has {_listed(values)} there, and not train, validation or test; "
            "if they name folds, give their number in reader.split.folds",
        )
    for value in meant:
        near = difflib.get_close_matches(value.casefold(), _SPELLINGS, n=1, cutoff=0.75)
        if near and near[0] not in value.casefold():
            raise Refusal.of(_KEY, f"{facts.path} has {value!r} there; did you mean {near[0]}?")
    names = tuple(sorted(set(meant), key=lambda name: ([*_SPELLINGS, name].index(name), name)))
    parts = np.array([names.index(name) for name in meant], PART)[facts.named.codes]
    _check_groups(facts, parts, "data sets")
    _check_order(facts, names, parts)
    return names, parts


def named_folds(facts: Facts, folds: int) -> Array:
    """Each record's fold. They are numbered in the sorted order of their values."""
    assert facts.named is not None
    values = [facts.named.name(code) for code in range(min(len(facts.named), folds + _LISTED))]
    if len(values) != folds:
        raise Refusal.of(
            _KEY,
            f"beside folds: {folds} it must name each record's fold, but {facts.path} has "
            f"{len(facts.named):,} values there: {_listed(values)}",
        )
    ordered = sorted_labels(values)
    parts: Array = np.array([ordered.index(value) for value in values], PART)[facts.named.codes]
    _check_groups(facts, parts, "folds")
    return parts


def _listed(values: list[str]) -> str:
    return ", ".join(sorted_labels(values)[:_LISTED]) + ", ..." * (len(values) > _LISTED)


def _check_groups(facts: Facts, parts: Array, what: str) -> None:
    if (groups := facts.groups) is None:
        return
    one_part = np.zeros(len(groups), PART)
    one_part[groups.codes] = parts
    if len(torn := np.unique(groups.codes[one_part[groups.codes] != parts])):
        raise Refusal.of(
            "reader.split.group",
            f"split.column puts the group {groups.name(torn[0])!r} of {facts.path} in several "
            f"{what}" + f", and {len(torn) - 1:,} more" * (len(torn) > 1),
        )


def _check_order(facts: Facts, names: tuple[str, ...], parts: Array) -> None:
    if facts.times is None:
        return
    starts, ends = facts.times
    for earlier in range(sum(name in _SPELLINGS for name in names) - 1):
        if ends[parts == earlier].max() >= starts[parts == earlier + 1].min():
            raise Refusal.of(
                "reader.split.time",
                f"split.column gives {names[earlier]} records of {facts.path} that are not "
                f"earlier than all of {names[earlier + 1]}",
            )
