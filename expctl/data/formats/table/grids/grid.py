"""A table's cells as text, kept in the cache so that its file is parsed once for all streams."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.blocks import Block
from expctl.data.formats.table.delimited.survey import Spelling, survey
from expctl.data.formats.table.layout import Contents
from expctl.data.formats.table.rows import Rows
from expctl.data.parsing import cache
from expctl.data.parsing.contents import Stamp, content_hash, hash_of
from expctl.data.parsing.parsed import Collector, Notes, Parsed, Sink

_CELLS_AT_ONCE = 1 << 18

Facts = dict[str, list[str]]
"""What a parser has to say of a file beside its rows."""


class Row(NamedTuple):
    place: int
    cells: Sequence[Any]
    """As JSON has them. Those that it lacks at its end are empty."""
    fault: str | None = None


@dataclass(frozen=True)
class Grid:
    """The cells lie column by column within each chunk of rows."""

    path: str
    key: str
    decimal: str | None
    """The mark in numbers that are written as text, if the config tells it."""
    parsed: Parsed

    @classmethod
    def of(
        cls, path: str, how: Any, decimal: str | None, read: Callable[[Facts], Iterable[Row]]
    ) -> "Grid":
        """`read` gives the rows and fills in the facts. They depend on the file and on `how`."""
        stamp = Stamp.of([path])

        def parse(sink: Sink) -> Notes:
            facts: Facts = {}
            notes = _store(read(facts), decimal or ".", sink)
            if Stamp.of([path]) != stamp:
                raise ExpctlError(f"{path} changed while it was being read; run again")
            return replace(notes, vocabularies=notes.vocabularies | facts)

        key = hash_of(["grid", content_hash([path], stamp), how, decimal])
        return cls(path, key, decimal, cache.fetch(key, path, stamp.size, parse))

    def __len__(self) -> int:
        return self.parsed.notes.records

    @property
    def facts(self) -> Facts:
        return self.parsed.notes.vocabularies

    @property
    def width(self) -> int:
        return int(self.parsed.arrays["chunks"][:, 1].max()) if len(self) else 0

    def rows(self, positions: Sequence[int], below: int = 0) -> Iterator[Rows]:
        """These columns of the rows whose place is after `below`, from where they are numbered."""
        faults = np.array([record for record, _, _ in self.parsed.notes.faults], np.int64)
        start = first_cell = 0
        for count, width in self.parsed.arrays["chunks"].tolist() if len(self) else ():
            places = self.parsed.places[start : start + count]
            columns = {
                at: self._cells(first_cell + at * count, count)
                if at < width
                else pa.nulls(count, pa.string())
                for at in positions
            }
            own = self.parsed.notes.faults[slice(*np.searchsorted(faults, [start, start + count]))]
            rows = Rows(columns, places, places - below, {n - start: text for n, _, text in own})
            if len(rows := rows.part(int(np.searchsorted(places, below, "right")), count)):
                yield rows
            start, first_cell = start + count, first_cell + count * width

    def _cells(self, first: int, count: int) -> pa.Array:
        offsets: Array = self.parsed.arrays["text offsets cells"][first : first + count + 1]
        text = self.parsed.arrays["text cells"][offsets[0] : offsets[-1]]
        filled = np.packbits(np.diff(offsets) > 0, bitorder="little")
        buffers = (filled, (offsets - offsets[0]).astype(np.int32), text)
        return pa.Array.from_buffers(pa.string(), count, list(map(pa.py_buffer, buffers)))

    def contents(
        self, missing: tuple[str, ...], rows: Callable[[Sequence[int]], Iterable[Rows]], how: Any
    ) -> Contents:
        """Judged as a CSV file's are, but a number that the file stores as one is in no doubt.

        `rows` gives some columns of the rows that are data, and `how` tells which those are.
        """
        width = self.width
        found = survey(
            self.path,
            [self.key, how],
            lambda _: rows(range(width)),
            Spelling(width, ",", self.decimal, missing),
        )
        numbers = dict(found.numbers)
        for at in map(int, self.facts["fractions"]) if self.decimal is None else ():
            if at in numbers and numbers[at].decimal != ".":
                numbers[at] = replace(numbers[at], decimal=".", certain=False)
        return replace(found, numbers=numbers)


def _store(rows: Iterable[Row], decimal: str, sink: Sink) -> Notes:
    collector, fractions = Collector(sink), set[int]()
    for chunk in _chunks(rows):
        columns = list(zip_longest(*(row.cells for row in chunk)))
        fractions.update(
            at
            for at, cells in enumerate(columns)
            if at not in fractions and any(type(cell) is float and cell % 1 for cell in cells)
        )
        block = Block(np.array([row.place for row in chunk]))
        block.faults = {n: (row.place, row.fault) for n, row in enumerate(chunk) if row.fault}
        collector.add(block)
        cells = (_text(cell, decimal) for cell in chain.from_iterable(columns))
        collector.add_texts("cells", cells)
        sink.append("chunks", np.array([[len(chunk), len(columns)]]))
    return replace(collector.notes, vocabularies={"fractions": list(map(str, sorted(fractions)))})


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    chunk, width, size = list[Row](), 1, 0
    for row in rows:
        chunk.append(row)
        width = max(width, len(row.cells))
        size += sum(len(cell) for cell in row.cells if isinstance(cell, str | list))
        # Each chunk costs a step for every column, so one of a wide table has many cells.
        if (width * len(chunk) > _CELLS_AT_ONCE and len(chunk) > 63) or size > 8 * _CELLS_AT_ONCE:
            yield chunk
            chunk, width, size = [], 1, 0
    if chunk:
        yield chunk


def _text(cell: Any, decimal: str) -> str:
    if type(cell) is str:
        return cell
    if type(cell) is float:
        return "" if cell != cell else repr(cell).removesuffix(".0").replace(".", decimal)
    if type(cell) is int:
        return str(cell)
    return "" if cell is None else json.dumps(cell)
