"""Dates and times as people and programs spell them.

A cell such as 03/04/2021 can be read in several orders, so each cell gets a value for every order,
and only a whole column tells which is meant.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array

ORDERS = ("day first", "month first", "year first")
DAY = 86_400e6
"""A day in microseconds."""

_EPOCH = date(1970, 1, 1).toordinal()
_FIRST_SHORT_YEAR = 1969
"""Years of two digits run from here, as POSIX has it."""
_MONTHS = (
    "january janvier januar jänner enero gennaio janeiro",
    "february février februar febrero febbraio fevereiro",
    "march mars märz mrz marzo março maart",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december décembre dezember diciembre dicembre dezembro",
)
_FILLERS = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|at?)\b|[年月日]"
)
_CLOCK = (
    r"^(?P<date>.*?)(?:[t_\s,:]+(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?(?:\s+\+\d+ns)?"
    r"(?P<year>\s+\d{4})?)?$"
)


def read_dates(cells: pa.Array) -> Array:
    """Microseconds since 1970 in UTC, for each cell and each of `ORDERS`; NaN where it is no date.

    A time with no zone counts as UTC.
    """
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _in_all_orders(cells)
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
    with suppress(pa.ArrowInvalid):
        return _in_all_orders(cells.cast(pa.timestamp("us")))
    found = pc.extract_regex(
        pc.replace_substring_regex(pc.utf8_lower(cells), r"\pZ|\s", " "), _CLOCK
    )
    days = pc.binary_join_element_wise(found.field("date"), found.field("year"), "")
    days = days.dictionary_encode()
    known = np.array([_days(text) for text in days.dictionary.to_pylist()]).reshape(-1, len(ORDERS))
    moments: Array = known[days.indices.to_numpy()] * DAY + _clock(found)[:, None]
    return moments


def has_short_year(cell: str) -> bool:
    """Whether a date leaves out its century."""
    return not re.search(r"\d{4}", cell.partition(":")[0])


def _in_all_orders(moments: pa.Array) -> Array:
    exact = moments.cast(pa.timestamp("us", getattr(moments.type, "tz", None)), safe=False)
    values = exact.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.repeat(values[:, None], len(ORDERS), axis=1)


def _clock(found: pa.StructArray) -> Array:
    """Microseconds from the date's midnight in UTC."""

    def number(field: str) -> Array:
        text = pc.replace_substring(found.field(field), ",", ".")
        values: Array = pc.utf8_lpad(text, 1, "0").cast(pa.float64()).to_numpy()
        return values

    def says(field: str, text: str) -> Array:
        flags: Array = pc.equal(found.field(field), text).to_numpy(zero_copy_only=False)
        return flags

    hour, has_half = number("hour"), ~says("half", "")
    possible = hour <= np.where(has_half, 12, 24)
    hour = np.where(has_half, hour % 12 + 12 * says("half", "p"), hour)
    zone = (60 * number("zone_hour") + number("zone_minute")) * np.where(says("sign", "-"), -1, 1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    return np.where(possible, np.round(seconds * 1e6), np.nan)


@lru_cache(1 << 16)
def _days(text: str) -> tuple[float, ...]:
    """Days since 1970, for each order."""
    if week := re.fullmatch(r"(\d{4})[-\s]?w(\d\d?)(?:-?([1-7]))?", text):
        with suppress(ValueError):
            day = date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1))
            return (day.toordinal() - _EPOCH,) * len(ORDERS)
    return tuple(_day(fields) for fields in _readings(text))


def _readings(text: str) -> Sequence[Sequence[str] | None]:
    """The year, month and day, for each order that fits."""
    if re.fullmatch(r"\d{8}", text):
        ends = text[4:], text[:2], text[2:4]
        compact = [(ends[0], ends[2], ends[1]), ends, (text[:4], text[4:6], text[6:])]
        return [fields if fields[0][:2] in ("19", "20") else None for fields in compact]
    words = re.findall(r"[0-9]+|[^\W0-9_]+", _FILLERS.sub(" ", text))
    numbers = [word for word in words if word.isascii() and word.isdigit()]
    if names := [word for word in words if word not in numbers]:
        return [_named(names, numbers)] * len(ORDERS)
    match [len(number) for number in numbers]:
        case [4]:
            return [(numbers[0], "1", "1")] * len(ORDERS)
        case [4, 1 | 2] | [1 | 2, 4]:
            return [(*sorted(numbers, key=len, reverse=True), "1")] * len(ORDERS)
        case [4, 1 | 2, 1 | 2]:
            return [numbers] * len(ORDERS)
        case [1 | 2, 1 | 2, 1 | 2 | 4]:
            first, second, last = numbers
            month_first = None if "." in text and int(second) <= 12 else (last, first, second)
            return [(last, second, first), month_first, numbers if len(last) < 4 else None]
    return [None] * len(ORDERS)


def _named(names: Sequence[str], numbers: Sequence[str]) -> Sequence[str] | None:
    """A date with the name of its month, or a quarter."""
    numbers = sorted(numbers, key=lambda number: len(number) == 4)  # The year comes last.
    if len(names) != 1 or len(numbers) not in (1, 2):
        return None
    if names[0] in ("q", "m") and len(numbers) == 2 and len(numbers[1]) == 4:
        month = int(numbers[0]) * 3 - 2 if names[0] == "q" else int(numbers[0])
        return numbers[1], str(month), "1"
    months = [
        month
        for month, spellings in enumerate(_MONTHS, 1)
        if len(names[0]) > 2 and f" {names[0]}" in f" {spellings}"
    ]
    day = numbers[0] if len(numbers) == 2 else "1"
    return (numbers[-1], str(months[0]), day) if len(months) == 1 else None


def _day(fields: Sequence[str] | None) -> float:
    if fields is None or len(fields[0]) not in (2, 4):
        return np.nan
    year, month, day = map(int, fields)
    if len(fields[0]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return np.nan
