"""From a table's cells to a block of records."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.blocks import TABLE_ROWS, Block
from expctl.data.columns import Column, offsets_of, owners
from expctl.data.formats.table.layout import Numbers, TableLayout, vocabulary_name
from expctl.data.formats.table.lists import codes, read_lists
from expctl.data.formats.table.numbers import read_numbers
from expctl.data.formats.table.rows import Rows, texts
from expctl.data.labels import NO_LABEL, plain


def block_of(table: TableLayout, rows: Rows) -> Block:
    return _Builder(table, rows).build()


class _Builder:
    def __init__(self, table: TableLayout, rows: Rows) -> None:
        self._table, self._rows = table, rows
        self._starts = np.arange(len(rows) + 1) if rows.offsets is None else rows.offsets
        self._block = Block(rows.places[self._starts[:-1]])

    def build(self) -> Block:
        table, rows, block = self._table, self._rows, self._block
        block.columns[TABLE_ROWS] = Column(rows.numbers, rows.offsets)
        for row, message in rows.faults.items():
            self._fault(row, message)
        if table.key_position is not None:
            keys = texts(rows.columns[table.key_position]).take(self._starts[:-1])
            block.keys = [plain(key) for key in keys.to_pylist()]
        for name, keys in table.streams.items():
            if name in table.layouts:
                column = self._column(name)
                if rows.offsets is not None:
                    column = (
                        Column(column.rows, rows.offsets) if keys.axis else self._once(name, column)
                    )
                block.columns[name] = column
        return block

    def _record(self, row: int) -> int:
        return int(owners(self._starts, np.asarray(row)))

    def _fault(self, row: int, message: str) -> None:
        self._block.fault(self._record(row), message, self._rows.places[row])

    def _column(self, name: str) -> Column:
        table = self._table
        keys, layout = table.streams[name], table.layouts[name]
        cells = self._rows.columns[layout.positions[0]]
        stepped = keys.axis is not None and not table.grouped
        if keys.categorical:
            self._block.coded.add(name)
        if layout.nested:
            return read_lists(table, name, cells, stepped, self._fault)
        if stepped:
            raise ExpctlError(
                f"reader.streams.{name} is a sequence, so reader.key_column must name "
                f"the column of {table.path} that tells which rows belong together"
            )
        if keys.categorical:
            return Column(codes(cells, table.vocabularies[name]))
        if layout.raw == "text":
            encoded, known = texts(cells).dictionary_encode(), table.vocabularies[name]
            found = known.verbatim(encoded.dictionary.to_pylist())
            return Column(found[encoded.indices.to_numpy()])
        return Column(self._features(name))

    def _features(self, name: str) -> Array:
        table, layout = self._table, self._table.layouts[name]
        matrix = np.empty((len(layout.positions), len(self._rows)))
        alike: dict[tuple[pa.DataType, Numbers], list[int]] = {}
        for column, position in enumerate(layout.positions):
            cells = self._rows.columns[position]
            if layout.text[column]:
                matrix[column] = codes(cells, table.vocabularies[vocabulary_name(name, column)])
                if layout.complete:
                    matrix[column, matrix[column] == NO_LABEL] = np.nan
            else:
                alike.setdefault((cells.type, table.header.numbers_of(position)), []).append(column)
        for (_, style), columns in alike.items():
            cells = pa.concat_arrays([self._rows.columns[layout.positions[c]] for c in columns])
            values, wrong = read_numbers(cells, style)
            matrix[columns] = values.reshape(len(columns), -1)
            rows, firsts = np.unique(wrong % len(self._rows), return_index=True)
            for row, cell in zip(rows, wrong[firsts], strict=True):
                title = layout.names[columns[cell // len(self._rows)]]
                self._fault(row, _no_number(name, title, cells[cell].as_py(), style))
        self._note_gaps(name, np.isnan(matrix))
        if layout.complete:
            text = list(layout.text)
            matrix[text] = np.nan_to_num(matrix[text], nan=NO_LABEL)
        return np.ascontiguousarray(matrix.T)

    def _note_gaps(self, name: str, empty: Array) -> None:
        layout, block = self._table.layouts[name], self._block
        block.gapped.add(name)
        if layout.may_lack:
            return
        for row in np.flatnonzero(empty.any(axis=0)).tolist():
            found = f"the column {layout.names[empty[:, row].argmax()]} has no value"
            setting = f"reader.streams.{name}.missing"
            if layout.raw:
                self._fault(row, found)
            elif not layout.gaps:
                self._fault(row, f"{found} ({setting} can fill such cells)")
            elif self._record(row) not in block.faults:
                filled = f"{found}; this and any other such cell are filled (see {setting})"
                block.warnings[f"gaps {name}"] = (int(self._rows.places[row]), filled)
                return

    def _once(self, name: str, column: Column) -> Column:
        """A stream that is no sequence stands on its record's first row, and may be repeated."""
        firsts = np.repeat(self._starts[:-1], np.diff(self._starts))
        rows = column.dense().reshape(len(column), -1)
        empty = rows == NO_LABEL if name in self._block.coded else np.isnan(rows)
        for row in np.flatnonzero(((rows != rows[firsts]) & ~empty).any(axis=1)).tolist():
            self._fault(row, f"{name} is no sequence, but changes among the rows of one key")
        return column.take(self._starts[:-1])


def _no_number(name: str, title: str, cell: str, style: Numbers) -> str:
    hint = (
        "if that stands for no value, list it in reader.missing_values, "
        f"and if it is a column of text, list that in reader.streams.{name}.text_columns"
    )
    if re.fullmatch(r"[-+−($€£]*[\d .,]*[.,]\d+[-)%$€£\s]*", cell.strip()):
        hint = f"the decimal mark is taken to be {style.decimal!r}, and reader.decimal settles it"
    return f"expected a number in the column {title}, but found {cell[:40]!r}; {hint}"


def text_columns(names: Mapping[int, str], chunks: Iterable[Rows]) -> dict[str, Column]:
    """These columns of all records, as they are written."""
    cells: dict[int, list[str]] = {position: [] for position in names}
    lengths = []
    for rows in chunks:
        lengths += [] if rows.offsets is None else [np.diff(rows.offsets)]
        for position, column in cells.items():
            column += texts(rows.columns[position]).to_pylist()
    offsets = offsets_of(np.concatenate(lengths)) if lengths else None
    return {names[at] or str(at): Column(np.array(c, object), offsets) for at, c in cells.items()}
