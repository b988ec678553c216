"""Apache Parquet: plain columns as in csv, and columns of lists."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.blocks import BLOCK_BYTES
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import Contents, Header, Numbers, TableOptions
from expctl.data.formats.table.parquet.parts import Part, holds_parts, list_parts
from expctl.data.opening import open_bytes

if TYPE_CHECKING:
    import pyarrow as pa

    from expctl.data.formats.table.rows import Rows


class Parquet(Table[TableOptions]):
    suffixes = (".parquet", ".pq")
    reader_keys = TableOptions
    unit = "row"

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        return super().claims(location) or (isinstance(location, str) and holds_parts(location))

    @cached_property
    def _parts(self) -> list[Part]:
        return list_parts(self.path)

    def inputs(self) -> list[str]:
        return [part.path for part in self._parts]

    def recipe(self) -> Any:
        return [super().recipe(), [part.partition for part in self._parts]]

    def where(self, place: int) -> str:
        for part in self._parts[:-1]:
            with _opened(part.path, None) as file:
                if place <= file.metadata.num_rows:
                    return f"{part.path}, row {place}"
                place -= file.metadata.num_rows
        return f"{self._parts[-1].path}, row {place}"

    @cached_property
    def _schema(self) -> pa.Schema:
        """The columns of the files, and then those that their folders name."""
        import pyarrow as pa

        schemas = []
        for part in self._parts:
            with _opened(part.path, None) as file:
                schemas.append(file.schema_arrow)
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise MalformedData(
                    f"{self._parts[0].path} and {part.path} are not parts of one table: "
                    f"only one has the column {min(odd)}"
                )
        try:
            same = all(map(schemas[0].equals, schemas))
            schema = schemas[0] if same else pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise MalformedData(f"the files of {self.path} are not one table: {error}") from error
        for name in self._parts[0].partition:
            if name not in schema.names:
                values = [part.partition[name] for part in self._parts]
                whole = all(re.fullmatch(r"-?\d{1,18}", value or "0", re.ASCII) for value in values)
                schema = schema.append(pa.field(name, pa.int64() if whole else pa.string()))
        return schema

    def read_header(self) -> Header:
        from pyarrow import types

        from expctl.data.formats.table.parquet.types import stored_type

        schema = self._schema
        numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
        kinds = dict(enumerate(map(stored_type, schema.types)))
        nested = frozenset(at for at, kind in kinds.items() if types.is_nested(kind))
        numbers = {at for at, kind in kinds.items() if any(test(kind) for test in numeric)}
        # pandas stores an index that has no name under one like this.
        names = tuple("" if name.startswith("__index_level_") else name for name in schema.names)
        style = Numbers(missing=self.options.missing_marks)
        contents = Contents(frozenset(kinds.keys() - numbers - nested), dict.fromkeys(kinds, style))
        return Header(self.path, names, lambda: contents, nested)

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        import pyarrow as pa

        from expctl.data.formats.table.parquet.types import ordinary
        from expctl.data.formats.table.rows import Rows

        fields, done = {position: self._schema.field(position) for position in positions}, 0
        for part in self._parts:
            with _opened(part.path, advance) as file:
                own = set(file.schema_arrow.names)
                for batch in _batches(file, [f.name for f in fields.values() if f.name in own]):
                    columns = {}
                    for position, field in fields.items():
                        if field.name in own:
                            cells = batch.column(field.name)
                        else:
                            value = pa.scalar(part.partition[field.name], pa.string())
                            cells = pa.repeat(value, len(batch))
                        same = cells.type == field.type
                        columns[position] = ordinary(cells if same else cells.cast(field.type))
                    if len(numbers := np.arange(len(batch)) + done + 1):
                        yield Rows(columns, numbers, numbers)
                    done += len(batch)


@contextmanager
def _opened(path: str, advance: Advance | None) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path, advance) as file:
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise MalformedData(f"{path} is truncated or not Parquet: {error}") from error


def _batches(file: Any, columns: list[str]) -> Iterator[Any]:
    """Batches sized by a first few rows: a damaged column's metadata would abort the process."""
    from expctl.data.formats.table.rows import block_scale

    if first := next(file.iter_batches(16, columns=columns), None):
        size = BLOCK_BYTES * block_scale(len(columns))
        rows = size * len(first) // (first.nbytes + 8 * len(first))
        yield from file.iter_batches(max(1, rows), columns=columns)
