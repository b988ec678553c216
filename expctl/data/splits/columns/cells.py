"""The cells that a key of `reader.split` names: a table's column, or else a stream's samples."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from expctl.core.errors import Refusal
from expctl.core.progress import Advance
from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows, owners
from expctl.data.data_file import DataFile
from expctl.data.format import MissingStream
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import Numbers
from expctl.data.labels import classes_of, spelled_as


@dataclass(frozen=True)
class Cells:
    """One column's cells for some consecutive records."""

    values: pa.Array
    offsets: Array
    """Record r has the values from offsets[r] to offsets[r + 1]."""
    is_sequence: bool
    """Whether a record may have more than one."""
    places: Array
    """Where each record starts in the file."""
    malformed: Collection[int]
    """The records that the reader skips in any case."""
    numbers: Numbers = Numbers()  # noqa: RUF009 - it is frozen


Chunks = Callable[[Advance], Iterator[Cells]]


def column_cells(table: Table[Any], position: int, key: str) -> Chunks:
    def chunks(advance: Advance) -> Iterator[Cells]:
        if position in table.header.nested:
            raise Refusal.of(key, f"that column of {table.path} holds lists, not single values")
        for rows in filter(len, table.cells_at(position, advance)):
            offsets = np.arange(len(rows) + 1) if rows.offsets is None else rows.offsets
            malformed = set(owners(offsets, np.array(list(rows.faults), np.int64)).tolist())
            style = table.header.numbers_of(position)
            places = rows.places[offsets[:-1]]
            yield Cells(rows.columns[position], offsets, table.grouped, places, malformed, style)

    return chunks


def stream_cells(data: DataFile, name: str, key: str) -> Chunks:
    """A sample is its label, its one number, or the place of its 1."""

    def chunks(_advance: Advance) -> Iterator[Cells]:
        try:
            parsed = data.parsed
        except MissingStream as missing:
            raise missing.for_key(key) from None
        found = parsed.notes.vocabularies.get(name)
        labels = None if found is None else pa.array(spelled_as(classes_of(found), found))
        faulty = np.array([record for record, _, _ in parsed.notes.faults], np.int64)
        for records, piece in data.file.samples(name, parsed).pieces(np.arange(len(parsed.places))):
            column = piece.column
            offsets = np.arange(len(column) + 1) if column.offsets is None else column.offsets
            malformed = np.isin(records, faulty)
            values, wrong = _single(column)
            if (wrong & ~np.repeat(malformed, np.diff(offsets))).any():
                found_there = f"in {data.file.path}, {name} is not one class or number a record"
                raise Refusal.of(key, found_there)
            cells = pa.array(values)
            if labels is not None:
                cells = labels.take(pa.array(values, mask=values < 0))
            stepped, places = column.offsets is not None, parsed.places[records]
            yield Cells(cells, offsets, stepped, places, np.flatnonzero(malformed).tolist())

    return chunks


def _single(column: Column) -> tuple[Array, Array]:
    """Each sample as one value, and whether it is more than that."""
    rows = column.rows
    if np.prod(rows.shape[1:]) == 1:
        return column.dense().ravel(), np.zeros(len(rows), bool)
    rows = rows if isinstance(rows, SparseRows) else SparseRows.of(rows)
    places = np.append(rows.indices, 0)[rows.offsets[:-1]]
    return places, np.diff(rows.offsets) != 1
