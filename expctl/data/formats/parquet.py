"""Apache Parquet: plain columns as in csv, and columns of lists."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.blocks import BLOCK_BYTES
from expctl.data.formats.table import Table
from expctl.data.formats.table_layout import Header, TableOptions
from expctl.data.opening import open_bytes

if TYPE_CHECKING:
    from expctl.data.formats.table_rows import Rows


class Parquet(Table[TableOptions]):
    suffixes = (".parquet", ".pq")
    reader_keys = TableOptions
    unit = "row"

    @contextmanager
    def _opened(self, advance: Advance | None) -> Iterator[Any]:
        import pyarrow
        import pyarrow.parquet

        with open_bytes(self.path, advance) as file:
            try:
                yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
                raise MalformedData(f"{self.path} is truncated or not Parquet: {error}") from error

    def read_header(self) -> Header:
        from pyarrow import types

        with self._opened(None) as file:
            schema = file.schema_arrow
        numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
        kinds = dict(enumerate(schema.types))
        nested = frozenset(at for at, kind in kinds.items() if types.is_nested(kind))
        numbers = {at for at, kind in kinds.items() if any(test(kind) for test in numeric)}
        # pandas stores an index that has no name under one like this.
        names = tuple("" if name.startswith("__index_level_") else name for name in schema.names)
        return Header(self.path, names, frozenset(kinds.keys() - numbers - nested), nested)

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from pyarrow import types

        from expctl.data.formats.table_rows import Rows

        with self._opened(advance) as file:
            names = {position: file.schema_arrow.names[position] for position in positions}
            done = 0
            for batch in _batches(file, list(names.values())):
                columns = {position: batch.column(name) for position, name in names.items()}
                for position, cells in columns.items():
                    if types.is_dictionary(cells.type):
                        columns[position] = cells.dictionary_decode()
                if len(batch):
                    yield Rows(columns, np.arange(len(batch)) + done + 1)
                done += len(batch)


def _batches(file: Any, columns: list[str]) -> Iterator[Any]:
    """Sized by a first few rows: a damaged column's metadata would abort the process."""
    if first := next(file.iter_batches(16, columns=columns), None):
        rows = BLOCK_BYTES * len(first) // (first.nbytes + 8 * len(first))
        yield from file.iter_batches(max(1, rows), columns=columns)
