"""Finds what puts a table's rows in order of time, if anything does."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from expctl.data.formats.table.base import Table
from expctl.data.formats.table.numbers import read_numbers
from expctl.starters.tables.columns import Key, TableColumn

_FEWEST_DATES = 10
_OF_A_PERSON = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
_PARTS = ("year", "month", "day")


def time_order(
    table: Table[Any], columns: Mapping[int, TableColumn], rows: int
) -> Key | Literal[True] | None:
    """`split.time`: the first of the columns that date the most rows, if that is nearly all.

    Without one, it is the file's order if that follows columns for the year and the month.
    """
    counts = {
        column.key: dates.count
        for column in columns.values()
        if (dates := column.dates) and dates.different >= _FEWEST_DATES
        if dates.count >= 0.95 * rows and not _OF_A_PERSON.search(column.title)
    }
    if counts:
        return max(counts, key=counts.__getitem__)
    return True if _follows_calendar(table, columns) else None


def _follows_calendar(table: Table[Any], columns: Mapping[int, TableColumn]) -> bool:
    places = {column.title.lower(): at for at, column in columns.items() if column.is_whole}
    if not {"year", "month"} <= places.keys():
        return False
    parts = [places[part] for part in _PARTS if part in places]
    days = np.concatenate(
        [
            np.polyval([read_numbers(rows.columns[at], columns[at].style)[0] for at in parts], 100)
            for rows in table.rows(sorted(parts), None)
        ]
    )
    steps = np.diff(days[np.isfinite(days)])
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= _FEWEST_DATES)
