"""Finds the reader's keys under which a file is a table: its format, separator and header."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.data.formats import FORMATS
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.cell_kinds import MISSING, is_number
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.formats.table.delimited.dialect import SPACES, Dialect, NoHeader
from expctl.data.formats.table.delimited.uci import Uci
from expctl.starters.dry_read import DryRead
from expctl.starters.request import ReaderKeys


def typed_format(path: Path, keys: ReaderKeys) -> str | None:
    """The file's format, if it is a table other than delimited text."""
    claimed = (name for name, kind in FORMATS.items() if kind.claims(str(path)))
    name = str(keys.get("format") or next(claimed, "csv"))
    kind = FORMATS.get(name)
    return name if kind and issubclass(kind, Table) and not issubclass(kind, Csv) else None


def table_of(path: Path, keys: ReaderKeys, labels: Sequence[str]) -> Table[Any]:
    """The reader of a file. The `labels` that are names help it to find the header."""
    named = [label for label in labels if label and not label.lstrip("-").isdecimal()]
    streams = {"label": {"columns": named}} if named else {}
    table = DryRead({"train": path}, streams=streams, **keys).training_file(())
    assert isinstance(table, Table)
    return table


def _dialect(path: Path, keys: ReaderKeys, labels: Sequence[str] = ()) -> Dialect:
    table = table_of(path, keys, labels)
    assert isinstance(table, Csv)
    return table.dialect


def dialect_keys(path: Path, labels: Sequence[str], given: ReaderKeys) -> ReaderKeys:
    """The user's keys, and those that the file needs besides."""
    if "format" in given or typed_format(path, given):
        return given
    commas = {"format": "csv", **given}
    splits = [commas] if "separator" in given else [commas, {**commas, "separator": SPACES}]
    dialects = [_dialect(path, {**keys, "header": False}) for keys in splits]
    best = max(range(len(splits)), key=lambda at: _merit(dialects[at], path))
    try:
        _dialect(path, splits[best], labels)
    except NoHeader:
        if not (Uci.claims(str(path)) or _begins_with_data(dialects[best])):
            raise
        return {**splits[best], "header": False}
    return splits[best]


def _merit(dialect: Dialect, path: Path) -> tuple[bool, bool, int]:
    """White space parts the columns only where nothing else does as well."""
    full = [cells for cells in dialect.sample if len(cells) == len(dialect.names)]
    tabular = len(dialect.names) > 1 and 2 * len(full) > len(dialect.sample)
    usual = dialect.separator != SPACES and (Csv.claims(str(path)) or not tabular)
    joined = sum(any(map(_joins_numbers, cells)) for cells in full)
    usual |= dialect.separator == "\t" and 2 * joined < len(full)
    return tabular, usual, sum(is_number(cell) for cells in full for cell in cells)


def _joins_numbers(cell: str) -> bool:
    return sum(map(is_number, cell.split())) > 1


def _begins_with_data(dialect: Dialect) -> bool:
    """Whether the first row cannot be a header whose names are mostly numbers, such as years."""
    first, *rest = dialect.sample
    words = [(at, c) for at, c in enumerate(first) if c.lower() not in MISSING and not is_number(c)]
    rows = [cells for cells in rest if len(cells) == len(first) and cells != first]
    if len(first) != len(dialect.names):
        return False
    return not words or any(cells[at] == word for at, word in words for cells in rows)


def position_of(table: Table[Any], column: str, flag: str) -> int:
    """`column` is a name, or else a position from 0 or from the end."""
    names = table.header.names
    if column in names or not column.removeprefix("-").isdecimal():
        return table.header.position(column, flag)
    if len(column) > 9 or not -len(names) <= int(column) < len(names):
        raise ExpctlError(f"{flag} is {column}, but {table.path} has {len(names)} columns, from 0")
    if not names[position := int(column) % len(names)]:
        raise ExpctlError(f"column {position} of {table.path} has no name; give {flag} another")
    return position
