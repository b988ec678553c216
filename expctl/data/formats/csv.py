"""A table of delimited text with a header row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from expctl.core.errors import Problem
from expctl.core.progress import Advance
from expctl.data.formats.dialect import Dialect, with_header
from expctl.data.formats.table import Table
from expctl.data.formats.table_layout import Header, TableKeys, TableOptions, named_columns

if TYPE_CHECKING:
    from expctl.data.formats.table_rows import Rows


class CsvOptions(TableOptions):
    separator: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    """csv, uci: the character between fields; a space is any white space. Default: as found."""
    decimal: Literal[".", ","] | None = None
    """csv, uci: the decimal mark. The other then groups thousands. Default: as found."""


class Csv(Table[CsvOptions]):
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv")
    reader_keys = CsvOptions

    def stream_problems(self, name: str, keys: TableKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        if keys.axis and self.options.key_column is None:
            yield Problem("sequence", "needs reader.key_column, to tell which rows belong together")

    def find_dialect(self) -> Dialect:
        asked = [c for name, keys in self.streams.items() for c in named_columns(name, keys)]
        asked += [c for stream in self.known.values() for c in stream.encoding.get("columns", ())]
        names = [column for column in asked if isinstance(column, str)]
        return with_header(self.path, names, self.options.separator, self.options.decimal)

    @cached_property
    def dialect(self) -> Dialect:
        return self.find_dialect()

    def read_header(self) -> Header:
        return self.dialect.header

    def recipe(self) -> Any:
        return [super().recipe(), self.dialect.separator, self.dialect.lines_above]

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from expctl.data.formats.delimited import read_rows

        return read_rows(self.dialect, positions, advance)
