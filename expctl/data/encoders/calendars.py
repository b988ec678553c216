"""The weekday and the seasons of a moment, in NumPy and in ONNX."""

import numpy as np

from expctl.core.streams import Array
from expctl.data.encoders.translation import RawInputs

CALENDAR = (
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    *(f"{wave} of {period}" for period in ("year", "month", "day") for wave in ("sine", "cosine")),
)
"""What each date adds to the end of a sample. In its column's own place is its time."""

_DAY = 86_400
_DAYS_BEFORE_1970 = 719_162
"""From the first day of the year 1, a Monday."""
_DAYS_OF_400_YEARS = 146_097
_MONTH_STARTS = np.cumsum(
    [[0.0, 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] for february in (28, 29)], axis=1
)


def calendar(moments: Array) -> Array:
    """`CALENDAR` for each of these microseconds since 1970; NaN for NaN."""
    times = np.nan_to_num(moments).astype(np.int64).astype("M8[us]")
    weekdays = (times.astype("M8[D]").astype(np.int64) + 3) % 7
    parts = [weekdays == day for day in range(7)]
    for unit in "YMD":
        period = times.astype(f"M8[{unit}]")
        start, end = period.astype(times.dtype), (period + 1).astype(times.dtype)
        angles = 2 * np.pi * ((times - start) / (end - start))
        parts += [np.sin(angles), np.cos(angles)]
    return np.where(np.isnan(moments)[:, None], np.nan, np.stack(parts, axis=1))


def onnx_calendar(op: RawInputs, seconds: str) -> list[str]:
    """`CALENDAR` for whole seconds since 1970, a tensor for each. All have a last axis of 1."""

    def days_before(years: str) -> str:
        leaps = op(
            "Add", op("Sub", op("Div", years, 4), op("Div", years, 100)), op("Div", years, 400)
        )
        return op("Add", op("Mul", years, 365), leaps)

    seconds = op("Add", seconds, _DAYS_BEFORE_1970 * _DAY)
    days = op("Div", seconds, _DAY)
    years = op("Div", op("Mul", op("Add", days, 2), 400), _DAYS_OF_400_YEARS)  # or one too many
    years = op("Where", op("Greater", days_before(years), days), op("Sub", years, 1), years)
    new_year = days_before(years)
    length = op("Sub", days_before(op("Add", years, 1)), new_year)
    starts = op("Gather", _MONTH_STARTS, op("Squeeze", op("Sub", length, 365), [-1]))
    day = op.to_float(op("Sub", days, new_year))
    begun = op("LessOrEqual", starts, day)
    first = op("ReduceMax", op("Where", begun, starts, 0.0), [-1])
    end = op("ReduceMin", op("Where", begun, 366.0, starts), [-1])
    of_day = op("Div", op.to_float(op("Mod", seconds, _DAY)), float(_DAY))
    of_month = op("Div", op("Add", op("Sub", day, first), of_day), op("Sub", end, first))
    of_year = op("Div", op("Add", day, of_day), op.to_float(length))
    weekday = op("Mod", days, 7)
    angles = [op("Mul", turn, 2 * np.pi) for turn in (of_year, of_month, of_day)]
    return [
        *(op.to_float(op("Equal", weekday, number)) for number in range(7)),
        *(op(wave, angle) for angle in angles for wave in ("Sin", "Cos")),
    ]
