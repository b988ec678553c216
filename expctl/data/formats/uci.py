"""A table of delimited text with no header, as in the UCI repository."""

from collections.abc import Iterator

from expctl.core.errors import Problem
from expctl.data.formats.csv import Csv
from expctl.data.formats.dialect import Dialect, without_header
from expctl.data.formats.table_layout import TableKeys, named_columns


class Uci(Csv):
    suffixes = (".uci", ".data")

    def stream_problems(self, name: str, keys: TableKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        if any(isinstance(column, str) for column in named_columns(name, keys)):
            yield Problem("columns", "a uci file has no header: give positions from 0, or rest")

    def find_dialect(self) -> Dialect:
        return without_header(self.path, self.options.separator, self.options.decimal)
