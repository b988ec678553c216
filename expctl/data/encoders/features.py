"""Columns of numbers and text as one vector: gaps are filled and text becomes one-hot."""

import heapq
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress, islice
from math import prod
from typing import Literal

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.classes import class_places, spellings, unseen
from expctl.data.encoders.numbers import shaped
from expctl.data.encoders.samples import Samples, Texts, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.keys import StreamKeys
from expctl.data.labels import NO_LABEL, classes_of, doubt_about

log = logging.getLogger(__name__)

MOST_CATEGORIES = 1000
"""The most values of one text column in a stream that is not sparse."""
_MOST_BANDS = 20
"""Values such as `10-19` or `2nd` that a column may have and still be categories."""
_QUANTITY = re.compile(r"\W*\d")


class FeatureKeys(StreamKeys):
    missing: Literal["mean", "zero", "error"] | None = None
    """Tables: what an empty numeric cell is: its column's mean in training, 0, or malformed.

    Default: `error` for a target and for a stream that names one column; otherwise `mean`.
    """


@dataclass(frozen=True, kw_only=True)
class Cells(Samples):
    """Rows that have a number, NaN or the code of a text for each of some named columns."""

    names: Sequence[str]
    column_texts: Mapping[int, Texts]
    """The texts of each column that holds any, by its place among `names`."""
    meant_as_text: Collection[int] = ()
    """The columns that the user has called text, however their values look."""
    fills_gaps: bool = True
    """Whether a later number may be NaN."""
    has_gaps: bool = True
    """False if no number is NaN."""

    def describe(self) -> str:
        marked = [n + " (text)" * (at in self.column_texts) for at, n in enumerate(self.names[:20])]
        return ", ".join(marked) + (", ..." if len(self.names) > 20 else "")


def looks_measured(values: Collection[str]) -> bool:
    """Whether a text column's values are quantities or dates, which one-hot would make useless."""
    return sum(1 for value in values if _QUANTITY.match(value)) > max(
        _MOST_BANDS, len(values) * 0.9
    )


class Features(Encoder[FeatureKeys, Cells]):
    """Learns the `categories` of each text column, and what is to `fill` each one of numbers."""

    stream_keys = FeatureKeys

    def fit(self, train: TrainingData[Cells]) -> Stream:
        cells = train.layout
        categories = _categories(train, held_out_too=self.role == "target")
        for column in cells.column_texts:
            self._judge(cells, column, categories[column] or [], len(train))
        fill = None
        if cells.fills_gaps:
            fill = [0.0] * len(cells.names) if self.keys.missing == "zero" else _means(train)
        if not (size := sum(_sizes(categories))):
            raise ExpctlError(
                f"{train.origin}: {cells.describe()} has no value in any record of train"
            )
        shape = self.stream.shape or (size,)
        # A declared shape may count text values that only held-out records have. They stay zeros.
        if not size < prod(shape) <= sum(_sizes(_categories(train, held_out_too=True))):
            self.check_size(size, f"values a sample, from {cells.describe()}", train.origin)
        encoding = {"columns": list(cells.names), "categories": categories, "fill": fill}
        return replace(self.stream, shape=shape, encoding=encoding)

    def _judge(self, cells: Cells, column: int, values: list[str], records: int) -> None:
        """Refuse, or warn of, a text column that is unlikely to hold categories."""
        path, title = cells.origin, cells.names[column]
        found = f"{path}: the text column {title} has {len(values)} different values"
        advice = f"leave it out of reader.streams.{self.name} (`exclude` does so for `rest`)"
        if len(values) > MOST_CATEGORIES and not self.keys.sparse:
            raise ExpctlError(f"{found}; {advice}, or make the stream sparse")
        meant = column in cells.meant_as_text
        if looks_measured(values) and not meant:
            raise ExpctlError(
                f"{found}, such as {values[0]!r}, which look like quantities or dates; make them "
                f"plain numbers, or list it in date_columns, or {advice}, or list it in "
                "text_columns if they are categories"
            )
        if not values:
            log.warning(f"{path}: the text column {title} is empty in train")
        elif len(values) > 2 and all(map(_QUANTITY.match, values)) and not meant:
            log.warning(
                f"{found}, such as {values[0]!r}, each an input of its own; if they are quantities "
                "or dates, make them plain numbers or list the column in date_columns, and if not, "
                "list the column in text_columns"
            )
        elif len(values) > max(20, records / 2):
            log.warning(f"{found}, each an input of its own; if it is an id, {advice}")
        if doubt := doubt_about(values):
            log.warning(f"{path}: in the column {title}, {doubt}")

    @property
    def is_fitted(self) -> bool:
        return self.stream.shape is not None and "categories" in self.stream.encoding

    @property
    def takes_unseen(self) -> bool:
        """Whether a text that training never saw is all zeros, and not a fault as in a target."""
        return self.role != "target" or self.keys.missing is not None

    @cached_property
    def _starts(self) -> Array:
        """Where each column's elements begin in a sample."""
        return offsets_of(np.array(_sizes(self.stream.encoding["categories"])))[:-1]

    @cached_property
    def _places(self) -> Callable[[int, Texts], Array]:
        categories = self.stream.encoding["categories"]
        return cache(lambda column, texts: class_places(texts.by_code, categories[column]))

    def encode(self, samples: Cells, variation: Variation | None) -> Column:
        rows, fill = samples.column.dense(), self.stream.encoding["fill"]
        if samples.has_gaps and fill is not None:
            rows = np.where(np.isnan(rows), np.array(fill, rows.dtype), rows)
        as_entries = samples.column_texts or self.stream.sparse
        encoded = self._entries(rows, samples) if as_entries else rows
        return shaped(Column(encoded, samples.column.offsets), self.stream)

    def _entries(self, rows: Array, cells: Cells) -> SparseRows:
        indices, values = np.tile(self._starts, (len(rows), 1)), rows.copy()
        for column, texts in cells.column_texts.items():
            found = self._places(column, texts)[rows[:, column].astype(np.int64)]
            indices[:, column] += found
            values[:, column] = found != NO_LABEL
        kept = values != 0
        return SparseRows(offsets_of(kept.sum(axis=1)), indices[kept], values[kept], self.shape)

    def to_onnx(self, inputs: RawInputs) -> str | None:
        encoding, parts = self.stream.encoding, []
        fill = None if self.keys.missing == "error" else encoding["fill"]
        names, derived = encoding["columns"], self.derived_in_onnx(inputs)
        for column, values in enumerate(encoding["categories"]):
            if values is None:
                numbers = derived.get(column) or inputs(
                    "Unsqueeze", inputs.numbers(names[column]), [-1]
                )
                if fill is not None:
                    numbers = inputs(
                        "Where", inputs("IsNaN", numbers), float(fill[column]), numbers
                    )
                parts.append(numbers)
                continue
            places = inputs.places(inputs.text(names[column]), spellings(values), NO_LABEL)
            if not self.takes_unseen:
                inputs.refuse(inputs("Equal", places, NO_LABEL))
            parts += [inputs.one_hot(places, len(values))] if values else []
        rows = inputs("Concat", *parts, axis=-1)
        inputs.refuse(inputs("Or", inputs("IsNaN", rows), inputs("IsInf", rows)))
        if spare := prod(self.shape) - sum(_sizes(encoding["categories"])):
            rows = inputs("Pad", rows, [0, spare], 0.0, [-1])
        return inputs.shaped(rows, self.shape)

    def derived_in_onnx(self, inputs: RawInputs) -> dict[int, str]:
        """The columns of numbers that are no inputs of their own, each with a last axis of 1."""
        return {}

    def width(self, samples: Cells) -> int | None:
        return len(samples.names) if self.stream.sparse else None

    def faults(self, samples: Cells) -> Iterator[tuple[int, str]]:
        columns = () if self.takes_unseen else samples.column_texts
        return heapq.merge(*(self._unseen(samples, column) for column in columns))

    def warnings(self, samples: Cells) -> Iterator[tuple[int, str]]:
        for column in samples.column_texts if self.takes_unseen else ():
            for record, message in islice(self._unseen(samples, column), 1):
                yield record, f"{message}; such values are read as empty, all zeros"

    def _unseen(self, cells: Cells, column: int) -> Iterator[tuple[int, str]]:
        texts, title = cells.column_texts[column], self.stream.encoding["columns"][column]
        if NO_LABEL not in (places := self._places(column, texts))[:-1]:
            return
        for record, row in cells.where(lambda rows: unseen(rows[:, column].astype(int), places)):
            value = texts.by_code[int(row[column])]
            yield record, f"training never saw {value!r} in the column {title}"


def _sizes(categories: Sequence[Sequence[str] | None]) -> list[int]:
    return [1 if values is None else len(values) for values in categories]


def _categories(train: TrainingData[Cells], *, held_out_too: bool) -> list[list[str] | None]:
    """The sorted values of each column; None for one of numbers."""
    cells = train.layout
    used = {at: np.zeros(len(t.by_code) + 1, bool) for at, t in cells.column_texts.items()}
    for piece in train.pieces(held_out_too=held_out_too) if used else ():
        for column, marks in used.items():
            marks[piece.column.dense()[:, column].astype(np.int64)] = True
    categories: list[list[str] | None] = [None] * len(cells.names)
    for column, marks in used.items():
        found = cells.column_texts[column].by_code
        categories[column] = list(classes_of(list(compress(found, marks))))
    return categories


def _means(train: TrainingData[Cells]) -> list[float]:
    cells = train.layout
    sums, counts = np.zeros(len(cells.names)), np.zeros(len(cells.names))
    for piece in train.pieces():
        rows = piece.column.dense()
        counts += len(rows)
        if cells.has_gaps:
            counts -= np.isnan(rows).sum(axis=0)
            rows = np.nan_to_num(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            sums += rows.sum(axis=0, dtype=np.float64)
    sums[list(cells.column_texts)] = 0
    means: list[float] = np.nan_to_num(sums / counts.clip(1)).tolist()
    return means
