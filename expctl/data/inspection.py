"""A look at a CSV file that no config describes yet."""

from dataclasses import dataclass

import numpy as np

from expctl.data.formats.dialect import with_header
from expctl.data.formats.table_features import MOST_CATEGORIES
from expctl.data.labels import plain


@dataclass(frozen=True)
class ColumnFacts:
    name: str
    text: bool
    """Whether the reader makes it one-hot among features."""
    whole: bool
    """Whether all its values are whole numbers."""
    distinct: int
    """Its different values, counted up to one more than `MOST_CATEGORIES`."""
    empty: int


@dataclass(frozen=True)
class CsvFacts:
    rows: int
    columns: tuple[ColumnFacts, ...]
    """Those that have a name."""


def inspect_csv(path: str, label: str | None = None) -> CsvFacts:
    """The columns as the reader sees them. A column's name helps to find the header."""
    from expctl.data.formats.delimited import read_rows
    from expctl.data.formats.table_numbers import read_numbers

    dialect = with_header(path, [label] if label else [], None, None)
    header = dialect.header
    seen: dict[int, set[object]] = {at: set() for at, name in enumerate(header.names) if name}
    whole, empty, count = seen.keys() - header.text, dict.fromkeys(seen, 0), 0
    for rows in read_rows(dialect, list(seen), None):
        count += len(rows)
        for at, cells in rows.columns.items():
            if at in header.text:
                empty[at] += cells.null_count
                values = [plain(cell) for cell in cells.drop_null().unique().to_pylist()]
            else:
                numbers, _ = read_numbers(cells, header.numbers)
                empty[at] += int(np.isnan(numbers).sum())
                numbers = np.unique(numbers[~np.isnan(numbers)])
                whole -= set() if (numbers == np.floor(numbers)).all() else {at}
                values = numbers.tolist()
            if len(seen[at]) <= MOST_CATEGORIES:
                seen[at].update(values[: MOST_CATEGORIES + 1])
    columns = (
        ColumnFacts(
            header.names[at],
            at in header.text,
            at in whole,
            min(len(values), MOST_CATEGORIES + 1),
            empty[at],
        )
        for at, values in seen.items()
    )
    return CsvFacts(count, tuple(columns))
