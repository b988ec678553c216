"""A sheet of a workbook, read as the CSV file that it would be saved as."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any

from expctl.core.errors import MalformedData, NeedsReaderKey
from expctl.core.progress import Advance
from expctl.core.streams import Stream
from expctl.data.format import MissingStream
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.delimited.dialect import header_among
from expctl.data.formats.table.layout import ColumnName, Header, SheetOptions, loose

if TYPE_CHECKING:
    from expctl.data.formats.table.grids.grid import Grid
    from expctl.data.formats.table.rows import Rows

_SAMPLE_ROWS = 200


class ExcelOptions(SheetOptions):
    sheet: ColumnName | None = None
    """excel: a name, or a position from 0. Default: the one that has the streams' columns."""


@dataclass(frozen=True)
class _Sheet:
    name: str
    grid: Grid
    top: list[tuple[int, list[str]]]
    """Its first rows, each after its number."""


class Excel(Table[ExcelOptions]):
    suffixes = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    reader_keys = ExcelOptions

    def _open(self, names: list[str], name: str) -> _Sheet:
        from expctl.data.formats.table.grids import workbook

        grid = workbook.sheet(self.path, names.index(name), self.options.decimal)
        top = []
        if first := next(grid.rows(range(grid.width)), None):
            columns = (cells[:_SAMPLE_ROWS].to_pylist() for cells in first.columns.values())
            rows = ([(cell or "").strip() for cell in row] for row in zip(*columns, strict=True))
            top = list(zip(first.places.tolist(), rows, strict=False))
        return _Sheet(name, grid, top)

    @cached_property
    def _sheet(self) -> _Sheet:
        from expctl.data.formats.table.grids import workbook

        visible = workbook.sheet_names(self.path)
        names = list(visible)
        asked = [name for name in names if visible[name]]
        if (wanted := self.options.sheet) is not None:
            asked = [name for name in names if name == wanted] or (
                names[wanted : wanted + 1] if isinstance(wanted, int) else []
            )
            if not (asked := asked or [n for n in names if loose(n) == loose(str(wanted))]):
                raise MissingStream("reader.sheet", self.path, "sheet", str(wanted), names)
        if not (sheets := [s for s in map(partial(self._open, names), asked) if s.top]):
            raise MalformedData(f"{self.path} holds no records")
        merits = list(map(self._merit, sheets))
        best = [s for s, merit in zip(sheets, merits, strict=True) if merit == max(merits)]
        if len(best) > 1:
            raise NeedsReaderKey(
                f"the table could be any of the sheets {', '.join(s.name for s in best)} of "
                f"{self.path}; name one in reader.sheet",
                "sheet",
            )
        return best[0]

    def _merit(self, sheet: _Sheet) -> tuple[int, bool, bool, bool]:
        """The most wanted columns in one row; whether it is a table, and that of training.

        Last, whether they head its columns: a codebook only lists them, one to a row.
        """
        wanted = set(map(loose, self.wanted_columns))
        named = max(len(wanted.intersection(map(loose, cells))) for _, cells in sheet.top)
        trained = any(stream.encoding.get("sheet") == sheet.name for stream in self.known.values())
        _, heads = header_among(sheet.top, (), True, str)
        headed = not wanted.isdisjoint(map(loose, heads))
        return named, sheet.grid.width > 1 and len(sheet.top) > 1, trained, headed

    def outline(self, name: str) -> Stream:
        stream = super().outline(name)
        return replace(stream, encoding={**stream.encoding, "sheet": self._sheet.name})

    def keys_for_model(self) -> dict[str, Any]:
        """A later workbook may call its sheet otherwise."""
        return {key: value for key, value in super().keys_for_model().items() if key != "sheet"}

    @cached_property
    def _heading(self) -> tuple[int, tuple[str, ...]]:
        """The header's row, and the names of the columns."""
        if self.options.header is False:
            return 0, tuple(map(str, range(self._sheet.grid.width)))
        certain = bool(self.options.header)
        return header_among(self._sheet.top, self.wanted_columns, certain, self.where)

    def where(self, place: int) -> str:
        return f"{self.path}, sheet {self._sheet.name}, row {place}"

    def recipe(self) -> Any:
        return [super().recipe(), self._sheet.grid.key, self._heading]

    def read_header(self) -> Header:
        below, names = self._heading
        survey = partial(self._sheet.grid.contents, self.options.missing_marks, self._data, below)
        return Header(f"{self.path} (sheet {self._sheet.name})", names, survey)

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from expctl.data.formats.table.delimited.rows import mark_totals

        totals = frozenset() if self.options.keep_totals else self.header.contents.totals
        for rows in self._data(positions):
            mark_totals(rows, totals)
            yield rows

    def _data(self, positions: Sequence[int]) -> Iterator[Rows]:
        """The rows below the header. One that repeats it has a fault."""
        import pyarrow.compute as pc

        from expctl.data.formats.table.delimited.rows import REPEATED_HEADER

        below, names = self._heading
        named = [at for at, name in enumerate(names) if name and below][:8]
        for rows in self._sheet.grid.rows(sorted({*positions, *named}), below):
            if len(named) > 1:
                same = reduce(pc.and_, (pc.equal(rows.columns[at], names[at]) for at in named))
                for row in pc.indices_nonzero(same).to_pylist():
                    rows.faults[row] = REPEATED_HEADER
            yield rows
