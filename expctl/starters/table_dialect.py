"""Finds the reader's keys under which a text file is a table: its separator, and any header."""

from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.data.formats.table.cell_kinds import MISSING, is_number
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.formats.table.delimited.dialect import SPACES, Dialect, NoHeader
from expctl.data.formats.table.delimited.uci import Uci
from expctl.starters.dry_read import DryRead
from expctl.starters.request import ReaderKeys


def table_of(path: Path, keys: ReaderKeys, label: str | None) -> Csv:
    """The reader of a file. A `label` that is a name helps it to find the header."""
    named = label and not label.lstrip("-").isdecimal()
    streams = {"label": {"columns": [label]}} if named else {}
    table = DryRead({"train": path}, streams=streams, **keys).training_file(())
    assert isinstance(table, Csv)
    return table


def dialect_keys(path: Path, label: str | None, given: ReaderKeys) -> ReaderKeys:
    """The user's keys, and those that the file needs besides."""
    if "format" in given:
        return given
    commas = {"format": "csv", **given}
    splits = [commas] if "separator" in given else [commas, {**commas, "separator": SPACES}]
    dialects = [table_of(path, {**keys, "header": False}, None).dialect for keys in splits]
    best = max(range(len(splits)), key=lambda at: _merit(dialects[at], path))
    try:
        _ = table_of(path, splits[best], label).dialect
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


def label_position(table: Csv, label: str | None) -> int:
    """`label` is a name, or else a position from 0 or from the end. Default: the last column."""
    names = table.header.names
    if label is None:
        return max(position for position, name in enumerate(names) if name)
    if label in names or not label.removeprefix("-").isdecimal():
        return table.header.position(label, "--label")
    if len(label) > 9 or not -len(names) <= int(label) < len(names):
        raise ExpctlError(f"--label is {label}, but {table.path} has {len(names)} columns, from 0")
    return int(label) % len(names)
