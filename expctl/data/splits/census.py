"""How many records a data set has, and of which classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.data.data_file import DataFile
from expctl.data.labels import classes_of, sorted_labels, spelled_as
from expctl.data.splits.facts import Facts

_MOST_CLASSES = 1000
"""More are a vocabulary, which nobody reads through."""


@dataclass(frozen=True)
class Census:
    records: int
    classes: dict[str, int] | None = None
    """Each one's samples, in the order of the classes."""
    groups: int | None = None


def take_census(
    data: DataFile, records: Array | None, facts: Facts | None, labelled: Array | None
) -> Census:
    """Of these records (None for all) of a file, which has `facts` if it is divided.

    Their labels are in the parsed records `labelled`, which differ for windows.
    """
    count = data.parsed.notes.records if records is None else len(records)
    classes = groups = None
    if facts and records is not None and (facts.groups or facts.classes):
        places = np.searchsorted(np.flatnonzero(facts.usable), records)
        groups = len(np.unique(facts.groups.codes[places])) if facts.groups else None
        if facts.classes and len(facts.classes) <= _MOST_CLASSES:
            counts = np.bincount(facts.classes.codes[places], minlength=len(facts.classes))
            found = {facts.classes.name(code): n for code, n in enumerate(counts.tolist())}
            classes = {label: found[label] for label in sorted_labels(found)}
    return Census(count, classes or _of_target(data, labelled), groups)


def _of_target(data: DataFile, records: Array | None) -> dict[str, int] | None:
    """The class counts of the first stream of labels that the network predicts."""
    file, vocabularies = data.file, data.parsed.notes.vocabularies
    for name in file.names:
        if (
            file.roles.get(name) == "target"
            and 0 < len(vocabularies.get(name, ())) <= _MOST_CLASSES
        ):
            found = vocabularies[name]
            totals = np.zeros(len(found), np.int64)
            for _, piece in file.samples(name, data.parsed).pieces(records):
                totals += np.bincount(piece.column.dense(), minlength=len(found))
            counts = Counter(dict.fromkeys(classes_of(found), 0))
            for label, count in zip(spelled_as(counts, found), totals.tolist(), strict=True):
                counts[label] += count
            return dict(counts)
    return None
