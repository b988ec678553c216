"""The order in time of a column of dates or numbers."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.errors import Refusal
from expctl.core.streams import Array
from expctl.data.dates import DAY, ORDERS, has_short_year, read_dates
from expctl.data.formats.table.layout import Numbers
from expctl.data.formats.table.numbers import read_numbers

READINGS = (*(f"a date with the {order}" for order in ORDERS), "a number")
_YEAR_FIRST, _NUMBER = len(ORDERS) - 1, len(ORDERS)
_KEY = "reader.split.time"
_NUMBER_OR_DATE = r"^\s*(\d{8}|(\d\d?\.)?(19|20)\d\d)\s*$"
_SURE_OF_CENTURY = 50 * 365 * DAY
_ADVICE = "write its dates as 2024-01-31"


def readings(cells: pa.Array, style: Numbers) -> Array:
    """Each cell's value in each of `READINGS`, or NaN."""
    values = np.full((len(cells), len(READINGS)), np.nan)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        values[:, :_NUMBER] = read_dates(cells)
        return values
    if pa.types.is_duration(cells.type) or pa.types.is_time(cells.type):
        cells = cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    texts = cells.cast(pa.string()).fill_null("")
    is_text = pa.types.is_binary(cells.type) or pa.types.is_large_binary(cells.type)
    values[:, _NUMBER] = read_numbers(texts if is_text else cells, style)[0]
    either = pc.match_substring_regex(texts, _NUMBER_OR_DATE).to_numpy(zero_copy_only=False)
    if (dated := either | np.isnan(values[:, _NUMBER])).any():
        values[dated, :_NUMBER] = read_dates(texts.filter(dated))
    return np.where(np.isfinite(values), values, np.nan)


def settled_reading(values: Callable[[int], Array], cell: Callable[[int], tuple[str, str]]) -> int:
    """The reading that fits every record, unless others that fit put them in another order.

    `values` gives all records in one reading, and `cell` a record's place and text.
    """
    failures = [np.flatnonzero(np.isnan(values(at)))[:1] for at in range(len(READINGS))]
    fitting = [at for at, failed in enumerate(failures) if not len(failed)]
    if not fitting:
        raise _mixed(values, int(max(failed[0] for failed in failures)), cell)
    if _YEAR_FIRST in fitting and has_short_year(cell(0)[1]):
        # Nearly every 31/01/24 could be a day of 2031, but a file in order of one is not of both.
        in_order = [at for at in fitting if _is_sorted(values(at))]
        if in_order and _YEAR_FIRST not in in_order:
            fitting.remove(_YEAR_FIRST)
        elif in_order == [_YEAR_FIRST]:
            fitting = in_order
    for first, second in combinations(fitting, 2):
        ours, theirs = values(first), values(second)
        if len(differing := np.flatnonzero(ours != theirs)) and not _same_order(ours, theirs):
            place, text = cell(int(differing[0]))
            raise Refusal.of(
                _KEY,
                f"{place}: {text!r} is ambiguous: it can be {READINGS[first]} or "
                f"{READINGS[second]}, and no other cell of the column tells; {_ADVICE}",
            )
    chosen = values(fitting[0])
    place, text = cell(int(chosen.argmax()))
    if fitting[0] != _NUMBER and has_short_year(text) and np.ptp(chosen) > _SURE_OF_CENTURY:
        raise Refusal.of(_KEY, f"{place}: the century of {text!r} is ambiguous; {_ADVICE}")
    return fitting[0]


def _mixed(
    values: Callable[[int], Array], record: int, cell: Callable[[int], tuple[str, str]]
) -> Refusal:
    """The refusal of a column of mixed times, for the record at which the last reading fails."""
    own = next(at for at in range(len(READINGS)) if not np.isnan(values(at)[record]))
    place, text = cell(record)
    other_place, other = cell(int(np.isnan(values(own)).argmax()))
    found = f"{place}: {text!r} is {READINGS[own]}, but {other!r} ({other_place}) is not"
    return Refusal.of(_KEY, f"{found}; {_ADVICE}")


def _is_sorted(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _same_order(ours: Array, theirs: Array) -> bool:
    order = np.argsort(ours)
    return np.array_equal(np.sign(np.diff(ours[order])), np.sign(np.diff(theirs[order])))
