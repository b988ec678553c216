"""Columns of which some hold dates, which become calendar features."""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.data.columns import Column
from expctl.data.dataset import Variation
from expctl.data.encoders.calendars import CALENDAR, calendar, onnx_calendar
from expctl.data.encoders.features import Cells, FeatureKeys, Features
from expctl.data.encoders.samples import Texts, TrainingData
from expctl.data.encoders.translation import NO_TIME, RawInputs
from expctl.data.labels import MISSING_LABELS


class _Unit(NamedTuple):
    """A way to write a date as one number."""

    microseconds: float
    zero: float
    """The number that stands for the start of 1970."""
    low: float
    high: float
    """Between these two lies the largest number of a column."""


_EMPTY = {"", "-", "?", "nat", "none", "null", *map(str.lower, MISSING_LABELS)}
_UNITS = {
    "seconds": _Unit(1e6, 0, 1e8, 1e10),
    "milliseconds": _Unit(1e3, 0, 1e10, 1e13),
    "spreadsheet_days": _Unit(86_400e6, 25_569, 25_569, 80_000),
}
_COUNT = re.compile(r"(?!(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,2}$)-?\d{1,13}(\.\d+)?")
"""A number that is not a date with its parts run together."""
_ZONE = r"(?i)(:\d\d(?:[.,]\d+)?\s*(?:[ap]m)?)\s*(?:utc|gmt)?[+-]\d\d:?(?:\d\d)?"
_FIRST, _LAST = np.array(["0001", "9999"], "M8[s]").astype(np.int64).tolist()
"""An ONNX file refuses seconds beyond these, which are likely of another unit."""
_SURE_OF_CENTURY = 50 * 365 * 86_400e6


class DateKeys(FeatureKeys):
    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    """Tables: how `date_columns` read 01/02/03. Default: as the column's other cells show."""


@dataclass(frozen=True, kw_only=True)
class DatedCells(Cells):
    dates: Sequence[int]
    """The columns of text that hold dates."""


def readings(texts: Sequence[str]) -> dict[str, Array]:
    """Microseconds since 1970 on the local clock, by each way of reading. NaN: it is no date."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from expctl.data.dates import ORDERS, read_dates

    moments = read_dates(pc.replace_substring_regex(pa.array(texts, pa.string()), _ZONE, r"\1"))
    found = {order.replace(" ", "_"): moments[:, at] for at, order in enumerate(ORDERS)}
    counts = np.array([float(t) if _COUNT.fullmatch(t) else np.nan for t in texts])
    return found | {name: (counts - unit.zero) * unit.microseconds for name, unit in _UNITS.items()}


def likely_readings(found: Mapping[str, Array]) -> list[str]:
    """The readings that make dates of the most cells of a column."""
    counts = {reading: int(np.isfinite(values).sum()) for reading, values in found.items()}
    for name, unit in _UNITS.items():
        numbers = np.abs(found[name] / unit.microseconds + unit.zero)
        counts[name] *= bool(unit.low <= np.nanmax(numbers, initial=0) < unit.high)
    return [reading for reading, count in counts.items() if count == max(counts.values())]


class DatedFeatures(Features):
    """Learns how each column of dates is written, and the period that training spans."""

    stream_keys = DateKeys
    keys: DateKeys

    def fit(self, train: TrainingData[Cells]) -> Stream:
        cells = train.layout
        assert isinstance(cells, DatedCells)
        dates = []
        for column in cells.dates:
            reading, moments = self._read(cells, column, self.keys.date_order)
            used = np.zeros(len(moments), bool)
            for piece in train.pieces():
                used[piece.column.dense()[:, column].astype(np.int64)] = True
            if not len(own := moments[used & np.isfinite(moments)]):
                example = next(iter(cells.column_texts[column].by_code), "")
                raise ExpctlError(
                    f"{train.origin}: the column {cells.names[column]} has no date in any record "
                    f"of train; its first cell is {example[:40]!r}"
                )
            span = [float(own.min()), float(own.max())]
            dates.append({"column": column, "reading": reading, "span": span})
        dated = replace(self, stream=replace(self.stream, encoding={"dates": dates}))
        fitted = super().fit(train.mapped(dated._expanded))
        encoding = {**fitted.encoding, "columns": list(cells.names), "dates": dates}
        return replace(fitted, encoding=encoding)

    def _read(self, cells: Cells, column: int, reading: str | None) -> tuple[str | None, Array]:
        """How the column is written, if that matters, and the moment of each of its codes."""
        from expctl.data.dates import has_short_year

        texts = [*cells.column_texts[column].by_code, ""]
        found = readings(texts)
        where = f"{cells.origin}: in the column {cells.names[column]}"
        if reading is None:
            reading, *others = likely_readings(found)
            for other in others:
                if len(at := np.flatnonzero(np.abs(found[reading] - found[other]) > 0)):
                    raise ExpctlError(
                        f"{where}, {texts[at[0]]!r} is ambiguous, and no other cell tells; set "
                        f"reader.streams.{self.name}.date_order to {reading} or {other}"
                    )
            moments, reading = found[reading], None if others else reading
        else:
            moments = found[reading]
        if reading in _UNITS:  # A later file may spell them out.
            plain = found["day_first"] == found["month_first"]
            return reading, np.where(np.isnan(moments) & plain, found["day_first"], moments)
        if np.isfinite(moments).any():
            last = texts[np.nanargmax(moments)]
            if has_short_year(last) and np.nanmax(moments) - np.nanmin(moments) > _SURE_OF_CENTURY:
                raise ExpctlError(f"{where}, the century of {last!r} is ambiguous; write it out")
        return reading, moments

    @property
    def _dates(self) -> list[dict[str, Any]]:
        dates: list[dict[str, Any]] = self.stream.encoding["dates"]
        return dates

    @cached_property
    def _tables(self) -> dict[Texts, Array]:
        return {}

    def _moments(self, cells: Cells, date: Mapping[str, Any]) -> Array:
        if (texts := cells.column_texts[date["column"]]) not in self._tables:
            reading = self.keys.date_order or date["reading"]
            self._tables[texts] = self._read(cells, date["column"], reading)[1]
        return self._tables[texts]

    def prepare(self, samples: Cells) -> Cells:
        for date in self._dates:
            self._moments(samples, date)
        return samples

    def _undated(self, cells: Cells) -> Cells:
        dates = {date["column"] for date in self._dates}
        others = {at: texts for at, texts in cells.column_texts.items() if at not in dates}
        return replace(cells, column_texts=others)

    def _expanded(self, cells: Cells) -> Cells:
        """The cells with numbers for dates, whose time runs from -1 to 1 over training's span."""
        rows, more, names = cells.column.dense().copy(), [], list(cells.names)
        for date in self._dates:
            (first, last), column = date["span"], date["column"]
            moments = self._moments(cells, date)[rows[:, column].astype(np.int64)]
            rows[:, column] = (2 * moments - first - last) / (last - first or np.inf)
            more.append(calendar(moments).astype(rows.dtype))
            names += [f"{cells.names[column]} ({feature})" for feature in CALENDAR]
        wide = Column(np.hstack([rows, *more]), cells.column.offsets)
        return replace(self._undated(cells), column=wide, names=names, has_gaps=True)

    def encode(self, samples: Cells, variation: Variation | None) -> Column:
        return super().encode(self._expanded(samples), variation)

    def derived_in_onnx(self, inputs: RawInputs) -> dict[int, str]:
        columns, times, more = self.stream.encoding["columns"], {}, []
        for date in self._dates:
            first, last = (moment / 1e6 for moment in date["span"])
            seconds = inputs("Unsqueeze", inputs.seconds(columns[date["column"]]), [-1])
            empty = inputs("Equal", seconds, NO_TIME)
            unread = inputs(
                "Or", inputs("Less", seconds, _FIRST), inputs("Greater", seconds, _LAST)
            )
            inputs.refuse(inputs("Xor", unread, empty))
            seconds = inputs("Where", unread, 0, seconds)
            since = inputs(
                "Sub", inputs.to_float(inputs("Sub", seconds, int(first))), first - int(first)
            )
            time = inputs(
                "Div", inputs("Sub", since, (last - first) / 2), (last - first) / 2 or np.inf
            )
            own = [
                inputs("Where", unread, np.nan, x) for x in (time, *onnx_calendar(inputs, seconds))
            ]
            times[date["column"]] = own[0]
            more += own[1:]
        return times | dict(enumerate(more, len(columns)))

    def width(self, samples: Cells) -> int | None:
        return (width := super().width(samples)) and width + len(CALENDAR) * len(self._dates)

    @property
    def _fills(self) -> bool:
        return self.stream.encoding["fill"] is not None and self.keys.missing != "error"

    def faults(self, samples: Cells) -> Iterator[tuple[int, str]]:
        own = [self._unread(samples, date, filled=False) for date in self._dates]
        return heapq.merge(super().faults(self._undated(samples)), *own)

    def warnings(self, samples: Cells) -> Iterator[tuple[int, str]]:
        yield from super().warnings(self._undated(samples))
        for date in self._dates:
            for record, message in islice(self._unread(samples, date, filled=True), 1):
                yield record, f"{message}; this and any other such cell are filled"

    def _unread(
        self, cells: Cells, date: Mapping[str, Any], *, filled: bool
    ) -> Iterator[tuple[int, str]]:
        """The cells that are no dates: the empty ones that are `filled`, or else the others."""
        column, marks = date["column"], np.isnan(self._moments(cells, date))
        texts, title = [*cells.column_texts[column].by_code, ""], cells.names[column]
        for code in np.flatnonzero(marks).tolist():
            marks[code] = filled == (self._fills and texts[code].lower() in _EMPTY)
        reading = self.keys.date_order or date["reading"]
        expected = f"a date ({reading.replace('_', ' ')})" if reading else "a date"
        for record, row in cells.where(lambda rows: marks[rows[:, column].astype(np.int64)]):
            if (text := texts[int(row[column])]).lower() in _EMPTY:
                yield record, f"the column {title} has no date"
            else:
                yield record, f"expected {expected} in the column {title}, but found {text[:40]!r}"
