"""Divides one file as a reader says, and tells what that gives each data set."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.lineage import TrainedOn
from expctl.core.streams import Array
from expctl.data.data_file import DataFile
from expctl.data.dataset import Membership
from expctl.data.format import MissingStream
from expctl.data.options import ReaderOptions
from expctl.data.parsing.contents import hash_of
from expctl.data.splits.columns.reading import SplitColumns
from expctl.data.splits.split import Division, Split, divide, records_hash
from expctl.data.windows.cutting import Windows

_MOST_KEPT = 2
_recent: OrderedDict[str, Division] = OrderedDict()
"""A run asks for the same division many times."""


@dataclass(frozen=True)
class Divider:
    """One file, a reader, and the trainings of the model that is to read it."""

    reader: ReaderOptions
    data: DataFile
    content: str
    """The hash by which a model's training knows the file."""
    columns: SplitColumns
    trained_on: Sequence[TrainedOn]
    windows: Windows | None = None
    """The records, if they are not those of `data`."""

    @property
    def path(self) -> str:
        return self.data.file.path

    @property
    def count(self) -> int:
        return len(self.windows) if self.windows else self.data.parsed.notes.records

    @cached_property
    def split(self) -> Split:
        """The config's split, with the seed by which the model's training split this file."""
        keys, content = self.reader.split, self.content
        kept = [t.split["seed"] for t in self.trained_on if t.content == content and t.split]
        if keys.seed is None and kept:
            keys = keys.model_copy(update={"seed": kept[-1]})
        return Split(self.reader.fractions, keys)

    def division(self, split: Split | None = None) -> Division:
        """The file's division by the reader's split, or by another."""
        try:
            return self._division(split or self.split)
        except MissingStream as missing:
            raise Refusal.of(missing.key, str(missing)) from None

    def _division(self, split: Split) -> Division:
        recipe = self.columns.recipe(split.keys) or self.count, self.windows and self.windows.key
        key = hash_of(
            [self.path, self.reader.max_errors, dict(split.fractions), split.given, recipe]
        )
        if key not in _recent:
            facts = self.columns.facts(split.keys, lambda: self.data.parsed.notes.records)
            facts = self.windows.facts(facts, split.keys) if self.windows else facts
            _recent[key] = divide(split, facts)
            if len(_recent) > _MOST_KEPT:
                _recent.popitem(last=False)
        return _recent[key]

    def records(self, data_set: str, sound: Array | None) -> Array:
        """The sound records of the file that belong to a data set."""
        division = self.division()
        if division.facts.count != self.count:
            raise ExpctlError(
                f"{self.path} has {self.count:,} records, but {division.facts.count:,} values "
                "of what reader.split names"
            )
        records = division.records(data_set)
        if sound is not None:
            records = np.intersect1d(records, sound, assume_unique=True)
        if not len(records):
            raise ExpctlError(f"{self._key} {self._emptiness(data_set)}")
        return records

    def check(self, data_set: str) -> Division:
        """The division, unless it is at odds with the reader or leaves this data set empty."""
        division = self.division()
        for name in division.names if self.split.keys.names_data_sets else ():
            if name != "train" and name in self.reader.files:
                message = f"reader.split.column names {name} too; set one of them to null"
                raise Refusal.of(f"reader.files.{name}", message)
        if not len(division.records(data_set)):
            raise Refusal.of(self._key, self._emptiness(data_set))
        return division

    def remembered(self, data_set: str) -> TrainedOn:
        """A training on one of the data sets."""
        split = self.split
        keys = split.given if split.is_plain else self.division().remembered(data_set)
        return TrainedOn(self.data.content, data_set, split.fractions, keys)

    def membership(self, records: Array | None) -> Membership:
        """The membership of a data set with these records of the file; None stands for all."""

        def identity() -> str:
            numbers = np.arange(self.count) if records is None else records
            return hash_of([self.content, self.count, records_hash(numbers)])

        def group_marks() -> Array | None:
            if (group := self.reader.split.group) is None:
                return None
            try:
                marks = self.columns.group_marks(group)
            except MissingStream:  # A file of its own need not have the column.
                return None
            marks = marks[self.windows.present] if self.windows else marks
            return marks if records is None else marks[records]

        return Membership(identity, group_marks)

    @property
    def _key(self) -> str:
        return "reader.holdout" if self.split.is_plain else "reader.split"

    def _emptiness(self, data_set: str) -> str:
        count = self.division().facts.count
        return f"leaves {data_set} none of the {count} records of {self.path}"
