"""A data set: records that can be fetched in any order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.data.columns import Batch, Column, SparseRows


@dataclass(frozen=True)
class Variation:
    """Keys the random changes, such as crops and flips, that training makes to records."""

    seed: int
    places: Array
    """Each record's place in the order of all of training."""


@dataclass(frozen=True)
class Membership:
    """Which records of a file a data set holds. The functions may read the file."""

    identity: Callable[[], str]
    group_marks: Callable[[], Array | None]
    """For each record, 64 bits that stand for its `split.group` in any file."""


@dataclass(frozen=True)
class DataSet:
    """Columns in memory. Readers give a subclass, so go through the methods, not `columns`."""

    streams: Mapping[str, Stream]
    columns: Mapping[str, Column]
    fingerprint: str = ""
    """Changes when the records do, and not when their file moves."""
    record_keys: Sequence[str] | Array | None = None
    """What the file calls each record. Default: its number, from 0."""
    membership: Membership | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def lengths(self, stream: str) -> Array | None:
        """Steps per record, or None for a stream that is not a sequence."""
        return self.columns[stream].lengths

    def width(self, stream: str) -> int | None:
        """The most entries in one sample if `take` gives sparse rows, else None."""
        rows = self.columns[stream].rows
        return int(np.diff(rows.offsets).max(initial=1)) if isinstance(rows, SparseRows) else None

    def numbers(self, records: Array) -> Array:
        """Where these records are in their file, from 0."""
        return np.asarray(records)

    def keys(self, records: Array) -> list[str]:
        names = self.record_keys
        return [str(record if names is None else names[record]) for record in records]

    def identity(self) -> str:
        """A hash that is equal for the same records of one file, whichever streams are read."""
        return self.membership.identity() if self.membership else self.fingerprint

    def groups(self) -> Array | None:
        """Each record's `split.group`, as numbers from 0. None if there are no groups."""
        marks = self.membership.group_marks() if self.membership else None
        return None if marks is None else np.unique(marks, return_inverse=True)[1]

    def only(self, names: Sequence[str]) -> "DataSet":
        """The same records, of which `take` need give only these streams."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return replace(self, streams={name: self.streams[name] for name in names}, columns=columns)

    def take(self, records: Array, variation: Variation | None = None) -> Batch:
        """These records of every stream, each time with the same types. Safe in any thread."""
        return {name: column.take(records) for name, column in self.columns.items()}

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        """Columns of the table that the records came from, by name, as arrays of its own text.

        A column has offsets where a record is several rows of the table.
        """
        raise ExpctlError("only a table has columns to pass through")

    def table_rows(self) -> tuple[Column, int] | None:
        """Each record's data rows, from 1, and how many its table has. None: it is of no table."""
        return None
