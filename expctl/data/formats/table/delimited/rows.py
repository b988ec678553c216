"""The rows of a csv or uci file, each with its line."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from expctl.core.errors import MalformedData, NeedsReaderKey
from expctl.core.progress import Advance
from expctl.data.blocks import BLOCK_BYTES
from expctl.data.formats.table.cell_kinds import is_number
from expctl.data.formats.table.delimited.dialect import SPACES, Dialect, long_cells, records
from expctl.data.formats.table.rows import Rows, block_scale
from expctl.data.opening import open_text

REPEATED_HEADER = "this row repeats the header"
_TOTAL = (
    "this looks like a total of other rows; remove it, or let reader.max_errors skip it, "
    "or set reader.keep_totals=true if it is data"
)


def read_rows(
    dialect: Dialect,
    positions: Sequence[int],
    advance: Advance | None,
    totals: Collection[int] = (),
) -> Iterator[Rows]:
    """The rows on the lines `totals` get a fault."""
    with open_text(dialect.file.path, advance, dialect.file.encoding) as file:
        done, seen = sum(1 for _ in islice(file, dialect.lines_above)), 0
        while lines := file.readlines(BLOCK_BYTES * block_scale(len(dialect.names))):
            rows = _regular(lines, done, seen, dialect, positions)
            lines_read = rows_read = len(lines)
            if rows is None:
                with long_cells():
                    rows, lines_read, rows_read = _irregular(
                        chain(lines, file), len(lines), done, seen, dialect, positions
                    )
            done, seen = done + lines_read, seen + rows_read
            mark_totals(rows, totals)
            if len(rows):
                yield rows


def mark_totals(rows: Rows, places: Collection[int]) -> None:
    for row in np.flatnonzero(np.isin(rows.places, list(places))).tolist():
        rows.faults[row] = _TOTAL


def _regular(
    lines: list[str], done: int, seen: int, dialect: Dialect, positions: Sequence[int]
) -> Rows | None:
    """The fast way, for as long as every line is one full row."""
    spaces, quotes = dialect.separator == SPACES, dialect.file.quotes is not False
    text = "\n".join("\t".join(line.split()) for line in lines) if spaces else "".join(lines)
    if quotes and '"' in text and (spaces or lines[-1].count('"') % 2 or ' "' in text):
        return None
    names = [str(position) for position in range(len(dialect.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 20, len(text) // 2)),
            pyarrow.csv.ParseOptions(
                delimiter="\t" if spaces else dialect.separator,
                quote_char='"' if quotes else False,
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
    if dialect.lines_above and _may_repeat_header(table, dialect.names):
        return None
    return Rows(columns, np.arange(len(lines)) + done + 1, np.arange(len(lines)) + seen + 1)


def _may_repeat_header(table: pa.Table, names: Sequence[str]) -> bool:
    at = next(position for position, name in enumerate(names) if name)
    return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(table.column(at)), names[at])).as_py())


def _has_empty_row(table: pa.Table) -> bool:
    empty = pa.scalar(True)
    for cells in table.itercolumns():
        empty = pc.and_(empty, pc.utf8_is_space(cells).fill_null(True))
        if not pc.any(empty).as_py():
            return False
    return True


def _irregular(
    lines: Iterable[str],
    at_least: int,
    done: int,
    seen: int,
    dialect: Dialect,
    positions: Sequence[int],
) -> tuple[Rows, int, int]:
    """The rows of lines with gaps, multi-line cells or faults, and the lines and rows read."""
    names = list(dialect.names)
    width, named = len(names), max(at + 1 for at, name in enumerate(names) if name)
    header = names if dialect.lines_above and named > 1 else None
    table: list[list[str]] = []
    places, numbers, faults, count, number = [], [], {}, 0, 0
    written: list[str] = []
    quotes = _Quotes(dialect)
    try:
        for end, cells in records(
            _noted(lines, written), dialect.separator, dialect.file.quotes is not False
        ):
            number += 1
            if end > count + 1:
                quotes.check(written, cells, done + count + 1)
            if "".join(cells).strip():
                if len(cells) < named or "".join(cells[width:]).strip():
                    quote = "; is a quote not closed?" if end > count + 1 else ""
                    faults[len(table)] = f"expected {named} fields, but found {len(cells)}{quote}"
                elif header and all(c.strip() == n for c, n in zip(cells, header, strict=False)):
                    faults[len(table)] = REPEATED_HEADER
                table.append(cells + [""] * (width - len(cells)))
                places.append(done + count + 1)
                numbers.append(seen + number)
            written.clear()
            if (count := end) >= at_least:
                break
    except csv.Error as error:
        where = f"{dialect.file.path}, line {done + count + 1}"
        raise MalformedData(f"{where}: {error}; is a quote not closed?") from error
    columns = {
        at: pa.array([cells[at] or None for cells in table], pa.string()) for at in positions
    }
    rows = Rows(columns, np.array(places, np.int64), np.array(numbers, np.int64), faults)
    return rows, count, number


def _noted(lines: Iterable[str], written: list[str]) -> Iterator[str]:
    for line in lines:
        written.append(line)
        yield line


class _Quotes:
    """Tells a cell of several lines from rows that lie between two stray quotes."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def check(self, lines: list[str], cells: list[str], first: int) -> None:
        """No record is skipped for this, since nobody knows how many it holds."""
        file = self._dialect.file
        if not self._is_closed(lines):
            found = "a quote is not closed where a cell ends"
            otherwise = "mend the file"
        elif file.quotes is None and self._are_rows(lines, cells):
            found = f"a quote is not closed before line {first + len(lines) - 1}, past whole rows"
            otherwise = "set it true if they are one cell"
        else:
            return
        raise NeedsReaderKey(
            f"{file.path}, line {first}: {found}; "
            f"set reader.quotes=false if quotes are ordinary characters here, or {otherwise}",
            "quotes",
        )

    def _is_closed(self, lines: list[str]) -> bool:
        mark = self._dialect.separator
        padding = re.compile(rf'" +(?={re.escape(mark)}|[\r\n]*$)')
        tight = (padding.sub('"', line) for line in lines)
        try:
            next(csv.reader(tight, delimiter=mark, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True

    def _are_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Whether most later lines have a row's fields, and are no prose that has commas."""
        mark, width = self._dialect.separator, len(self._dialect.names)
        first, *later = (line.rstrip("\r\n").split(mark) for line in lines if line.strip())
        full = [fields for fields in later if len(fields) == width]
        if width == 1 or len(first) < width or 2 * len(full) <= len(later):
            return False
        if len(full) > 3 and len(first) == width and 10 * len(full) >= 9 * len(later):
            return True
        # Only the fields within the quotes tell: the others are this record's own.
        opened = next(at for at, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
        inside = [(at, first[at - width]) for at in range(opened + 1, width)]
        for fields in full:
            columns = range(opened) if fields is later[-1] else range(width)
            inside += [(at, fields[at]) for at in columns if at != opened]
        return 2 * sum(self._is_usual(at, field.strip()) for at, field in inside) > len(inside)

    def _is_usual(self, column: int, field: str) -> bool:
        values, numeric = self._columns[column]
        return field in values or (numeric and is_number(field))

    @cached_property
    def _columns(self) -> list[tuple[set[str], bool]]:
        """Each column's first values, and whether numbers are among them."""
        rows, width = self._dialect.sample, len(self._dialect.names)
        values = [{cells[at] for cells in rows if at < len(cells)} - {""} for at in range(width)]
        return [(some, any(map(is_number, some))) for some in values]
