"""The rows of a csv or uci file, each with its line."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.blocks import BLOCK_BYTES
from expctl.data.formats.dialect import SPACES, Dialect, records
from expctl.data.formats.table_rows import Rows
from expctl.data.opening import open_text


def read_rows(
    dialect: Dialect, positions: Sequence[int], advance: Advance | None
) -> Iterator[Rows]:
    with open_text(dialect.header.path, advance) as file:
        done = sum(1 for _ in islice(file, dialect.lines_above))
        while lines := file.readlines(BLOCK_BYTES):
            rows, count = _regular(lines, done, dialect, positions), len(lines)
            if rows is None:
                rows, count = _irregular(chain(lines, file), count, done, dialect, positions)
            done += count
            if len(rows):
                yield rows


def _regular(
    lines: list[str], done: int, dialect: Dialect, positions: Sequence[int]
) -> Rows | None:
    """The fast way, for as long as every line is one full row."""
    spaces = dialect.separator == SPACES
    text = "\n".join("\t".join(line.split()) for line in lines) if spaces else "".join(lines)
    if not spaces and (lines[-1].count('"') % 2 or ' "' in text):
        return None
    names = [str(position) for position in range(len(dialect.header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 20, len(text) // 2)),
            pyarrow.csv.ParseOptions(
                delimiter="\t" if spaces else dialect.separator,
                quote_char=False if spaces else '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines) or _has_empty_row(table):
        return None
    columns = {position: table.column(position).combine_chunks() for position in positions}
    return Rows(columns, np.arange(len(lines)) + done + 1)


def _has_empty_row(table: pa.Table) -> bool:
    empty = pa.scalar(True)
    for cells in table.itercolumns():
        empty = pc.and_(empty, pc.utf8_is_space(cells).fill_null(True))
        if not pc.any(empty).as_py():
            return False
    return True


def _irregular(
    lines: Iterable[str], at_least: int, done: int, dialect: Dialect, positions: Sequence[int]
) -> tuple[Rows, int]:
    """With empty rows, cells of several lines, or faults. Also gives the number of lines read."""
    path, names = dialect.header.path, dialect.header.names
    width, named = len(names), max(at + 1 for at, name in enumerate(names) if name)
    table: list[list[str]] = []
    places, faults, count = [], {}, 0
    try:
        for end, cells in records(lines, dialect.separator):
            if "".join(cells).strip():
                if len(cells) < named or "".join(cells[width:]).strip():
                    quote = "; is a quote not closed?" if end > count + 1 else ""
                    faults[len(table)] = f"expected {named} fields, but found {len(cells)}{quote}"
                elif end > count + 1 and _swallows_rows(cells, dialect):
                    faults[len(table)] = f"a quote is not closed before line {done + end}"
                table.append(cells + [""] * (width - len(cells)))
                places.append(done + count + 1)
            if (count := end) >= at_least:
                break
    except csv.Error as error:
        where = f"{path}, line {done + count + 1}"
        raise MalformedData(f"{where}: {error}; is a quote not closed?") from error
    columns = {
        at: pa.array([cells[at] or None for cells in table], pa.string()) for at in positions
    }
    return Rows(columns, np.array(places, np.int64), faults), count


def _swallows_rows(cells: list[str], dialect: Dialect) -> bool:
    """Whether the last cell runs on over what look like rows, as after a stray quote."""
    _, *later = cells[-1].splitlines() or [""]
    marks = len(dialect.header.names) - 1
    return bool(later) and all(line.count(dialect.separator) == marks for line in later if line)
