"""A table of delimited text with a header row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from expctl.core.errors import Problem
from expctl.core.progress import Advance
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.delimited.dialect import (
    CSV_SEPARATORS,
    Dialect,
    TextFile,
    with_header,
    without_header,
)
from expctl.data.formats.table.layout import (
    Contents,
    Header,
    SheetOptions,
    TableKeys,
    named_columns,
)

if TYPE_CHECKING:
    from expctl.data.formats.table.rows import Rows


class CsvOptions(SheetOptions):
    separator: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    """csv, uci: the character between fields; a space is any white space. Default: as found."""
    quotes: bool | None = None
    """csv, uci: whether `"` encloses cells. Default: it does, but may not enclose whole rows."""


class Csv(Table[CsvOptions]):
    suffixes: ClassVar[tuple[str, ...]] = (".csv", ".tsv")
    reader_keys = CsvOptions
    separators: ClassVar[str] = CSV_SEPARATORS
    usually_has_header: ClassVar[bool] = True

    @property
    def has_header(self) -> bool:
        return self.usually_has_header if self.options.header is None else self.options.header

    def stream_problems(self, name: str, keys: TableKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        if keys.axis and self.options.key_column is None:
            yield Problem("sequence", "needs reader.key_column, to tell which rows belong together")
        if not self.has_header and any(isinstance(c, str) for c in named_columns(name, keys)):
            yield Problem("columns", "the file has no header: give positions from 0, or rest")

    @cached_property
    def dialect(self) -> Dialect:
        options = self.options
        separators = options.separator or self.separators
        file = TextFile(self.path, self.encoding, separators, options.quotes)
        if not self.has_header:
            return without_header(file)
        return with_header(file, self.wanted_columns, certain=bool(options.header))

    def read_header(self) -> Header:
        return Header(self.path, self.dialect.names, self._survey)

    def _survey(self) -> Contents:
        from expctl.data.formats.table.delimited.rows import read_rows
        from expctl.data.formats.table.delimited.survey import Spelling, survey

        dialect, options = self.dialect, self.options
        width = len(dialect.names)
        how = [self.encoding, options.quotes, dialect.lines_above, dialect.names]
        spelling = Spelling(width, dialect.separator, options.decimal, options.missing_marks)
        return survey(self.path, how, partial(read_rows, dialect, range(width)), spelling)

    def recipe(self) -> Any:
        dialect = self.dialect
        return [super().recipe(), dialect.separator, dialect.lines_above, dialect.names]

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from expctl.data.formats.table.delimited.rows import read_rows

        totals = frozenset() if self.options.keep_totals else self.header.contents.totals
        return read_rows(self.dialect, positions, advance, totals)
