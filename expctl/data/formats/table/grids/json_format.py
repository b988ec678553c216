"""JSON and JSON lines: a table with an object for each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance, bar
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.grids import json_records
from expctl.data.formats.table.layout import Contents, Header, WrittenOptions
from expctl.data.parsing.contents import Stamp

if TYPE_CHECKING:
    from expctl.data.formats.table.grids.grid import Facts, Grid, Row
    from expctl.data.formats.table.rows import Rows


class Json(Table[WrittenOptions]):
    suffixes = (".json", *json_records.LINE_SUFFIXES)
    reader_keys = WrittenOptions

    @cached_property
    def _grid(self) -> Grid:
        from expctl.data.formats.table.grids.grid import Grid

        named = self.path.lower().removesuffix(".gz").endswith(json_records.LINE_SUFFIXES)
        return Grid.of(self.path, ["json", self.encoding, named], self.options.decimal, self._read)

    def _read(self, facts: Facts) -> Iterator[Row]:
        from expctl.data.formats.table.grids.json_cells import table_rows

        path, encoding = self.path, self.encoding
        with bar(f"reading {Path(path).name}", Stamp.of([path]).size) as advance:
            if json_records.is_in_lines(path, encoding):
                facts["unit"], records = (
                    ["line"],
                    json_records.line_records(path, encoding, advance),
                )
            else:
                facts["unit"], records = ["record"], json_records.document_records(path, encoding)
            yield from table_rows(records, facts, path)

    def where(self, place: int) -> str:
        return f"{self.path}, {self._grid.facts['unit'][0]} {place}"

    def recipe(self) -> object:
        return [super().recipe(), self._grid.key]

    def read_header(self) -> Header:
        grid = self._grid
        if not grid.facts["names"]:
            for _, place, fault in grid.parsed.notes.faults:
                raise MalformedData(f"{self.where(place)}: {fault}")
            raise MalformedData(f"{self.path} holds no records")
        nested = frozenset(at for at, kind in enumerate(grid.facts["lists"]) if kind)

        def survey() -> Contents:
            found = grid.contents(self.options.missing_marks, grid.rows, None)
            return replace(found, text=found.text - nested)

        return Header(self.path, tuple(grid.facts["names"]), survey, nested)

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from expctl.data.formats.table.grids.json_cells import as_lists

        for rows in self._grid.rows(positions):
            for at in self.header.nested.intersection(positions):
                name, kind = self.header.names[at], self._grid.facts["lists"][at]
                rows.columns[at], wrong = as_lists(rows.columns[at], kind)
                for row in wrong:
                    rows.faults.setdefault(row, f"{name} is unlike the first, which are {kind}")
            yield rows
