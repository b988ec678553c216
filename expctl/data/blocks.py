"""A block of records as a format parses it, and the checks that hold for every format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import prod

import numpy as np

from expctl.core.streams import Array, Stream
from expctl.data.columns import Column, SparseRows, owners
from expctl.data.labels import NO_LABEL

BLOCK_BYTES = 1 << 22
"""About how much a format should parse at a time."""
TABLE_ROWS = "|rows"
"""The column in which a table's block gives the data rows of each record."""


@dataclass
class Block:
    """Consecutive records of a file.

    A malformed record stays in its block, with any values, and has a fault. So records keep
    their numbers whichever streams are read, and a holdout always holds the same ones.
    """

    places: Array
    """Where each record starts: its line, or what else the format's `unit` is."""
    columns: dict[str, Column] = field(default_factory=dict)
    """Each stream keeps its type and sample shape from block to block."""
    keys: Array | Sequence[str] | None = None
    """What the file calls each record."""
    faults: dict[int, tuple[int, str]] = field(default_factory=dict)
    """The place and description of the first fault of each malformed record."""
    warnings: dict[str, tuple[int, str]] = field(default_factory=dict)
    """A place and a message by kind. Only the file's first of each kind is shown."""
    coded: set[str] = field(default_factory=set)
    """The streams that hold a vocabulary's codes."""
    gapped: set[str] = field(default_factory=set)
    """The streams in which NaN marks a gap that will be filled."""

    def __len__(self) -> int:
        return len(self.places)

    def fault(self, record: int, message: str, place: int | None = None) -> None:
        where = int(self.places[record] if place is None else place)
        self.faults.setdefault(int(record), (where, message))

    def add_codes(self, name: str, codes: Array, offsets: Array | None = None) -> None:
        self.columns[name] = Column(codes, offsets)
        self.coded.add(name)

    def conform(self, streams: Mapping[str, Stream], real: str) -> None:
        """Find the faults of these streams, and bring each into the form that is stored."""
        for name in streams:
            self.columns[name] = _narrowed(self.columns[name], real)
            self._check_values(name, real)
        for name, stream in streams.items():
            if stream.axis is None:
                self._make_single(name)
            else:
                self._check_steps(name)
        for record, message in chain.from_iterable(unequal_lengths(streams, self.columns)):
            self.fault(record, message)

    def _fault_rows(self, name: str, rows: Array, message: str) -> None:
        offsets = self.columns[name].offsets
        for record in np.unique(rows if offsets is None else owners(offsets, rows)):
            self.fault(record, message)

    def _check_values(self, name: str, real: str) -> None:
        rows = self.columns[name].rows
        values = rows.values if isinstance(rows, SparseRows) else rows
        if name in self.coded:
            hint = "NA, N/A and NaN are none unless a label_mapping_file lists them"
            unlabelled = np.flatnonzero(values == NO_LABEL)
            self._fault_rows(name, unlabelled, f"{name} has no label ({hint})")
        if values.dtype.kind == "f":
            wrong = np.isinf(values) if name in self.gapped else ~np.isfinite(values)
            if wrong.any():
                at = wrong.nonzero()[0]
                at = owners(rows.offsets, at) if isinstance(rows, SparseRows) else at
                self._fault_rows(name, at, f"{name} has a value that is no finite {real} number")
        if isinstance(rows, SparseRows):
            size = prod(rows.sample_shape)
            for entry in np.flatnonzero((rows.indices < 0) | (rows.indices >= size)):
                message = index_fault(name, rows.indices[entry], size)
                self._fault_rows(name, owners(rows.offsets, np.array([entry])), message)

    def _make_single(self, name: str) -> None:
        column = self.columns[name]
        if column.offsets is None:
            return
        lengths = np.diff(column.offsets)
        wrong = np.flatnonzero(lengths != 1).tolist()
        for record in wrong:
            hint = f"; if it is a sequence, set reader.streams.{name}.sequence"
            found = f"{lengths[record]} samples, not 1{hint}" if lengths[record] else "no sample"
            self.fault(record, f"{name} has {found}")
        rows = _first_rows(column.rows, column.offsets) if len(wrong) else column.rows
        self.columns[name] = Column(rows)

    def _check_steps(self, name: str) -> None:
        if self.columns[name].offsets is None:
            self.columns[name] = Column(self.columns[name].rows, np.arange(len(self) + 1))
        lengths = self.columns[name].lengths
        for record in np.flatnonzero(lengths == 0).tolist():
            self.fault(record, f"{name} has no sample")


def unequal_lengths(
    streams: Mapping[str, Stream], columns: Mapping[str, Column]
) -> list[Iterator[tuple[int, str]]]:
    """For each stream, the records in which it is not as long as the first stream of its axis."""

    def unequal(name: str, leader: str) -> Iterator[tuple[int, str]]:
        lengths, expected = columns[name].lengths, columns[leader].lengths
        if lengths is None or expected is None:
            return
        for record in np.flatnonzero(lengths != expected).tolist():
            yield (
                record,
                (
                    f"{name} has {lengths[record]} steps but {leader} has {expected[record]}; "
                    "give streams that differ in length each an axis, as in `sequence: source`"
                ),
            )

    axes: dict[str, str] = {}
    return [unequal(name, axes.setdefault(s.axis, name)) for name, s in streams.items() if s.axis]


def index_fault(name: str, index: float, size: int) -> str:
    return f"{name} has index {index:.0f}, but its dimension is {size} and indices count from 0"


def _narrowed(column: Column, real: str) -> Column:
    """The column in native byte order and no wider than the precision. Narrow types stay."""

    def narrow(values: Array) -> Array:
        kind = values.dtype
        if kind.kind == "f" and kind.itemsize > np.dtype(real).itemsize:
            with np.errstate(over="ignore", invalid="ignore"):
                return values.astype(real)
        return values.astype(np.uint8 if kind.kind == "b" else kind.newbyteorder("="), copy=False)

    rows = column.rows
    if isinstance(rows, SparseRows):
        rows = SparseRows(rows.offsets, rows.indices, narrow(rows.values), rows.sample_shape)
        return Column(rows, column.offsets)
    return Column(narrow(rows), column.offsets)


def _first_rows(rows: Array | SparseRows, offsets: Array) -> Array | SparseRows:
    """One row for each record, whatever it has."""
    count = len(offsets) - 1
    if len(rows):
        return Column(rows).take(np.minimum(offsets[:-1], len(rows) - 1)).rows
    if isinstance(rows, SparseRows):
        empty = np.zeros(count + 1, np.int64)
        return SparseRows(empty, rows.indices, rows.values, rows.sample_shape)
    return np.zeros((count, *rows.shape[1:]), rows.dtype)
