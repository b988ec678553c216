"""Columns of numbers and text as one vector: gaps are filled and text becomes one-hot."""

import heapq
import logging
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Role, Stream
from expctl.data.columns import Column, SparseRows, offsets_of, owners
from expctl.data.dataset import Variation
from expctl.data.decoders import Decoder, translation
from expctl.data.format import Scan
from expctl.data.formats.table.layout import Header, Layout, TableKeys
from expctl.data.labels import NO_LABEL, classes_of, doubt_about, plain, spelled_as
from expctl.data.parsing.parsed import Parsed

log = logging.getLogger(__name__)

MOST_CATEGORIES = 1000
"""Of one text column in a stream that is not sparse."""
_MOST_BANDS = 20
"""Values such as `10-19` or `2nd` that a column may have and still be categories."""
_QUANTITY = re.compile(r"\W*\d")


def looks_measured(values: Collection[str]) -> bool:
    """Whether a text column's values are quantities or dates, which one-hot would make useless."""
    return sum(1 for value in values if _QUANTITY.match(value)) > max(
        _MOST_BANDS, len(values) * 0.9
    )


def vocabulary_name(stream: str, column: int) -> str:
    return f"{stream} {column}"


def learn_features(
    name: str, keys: TableKeys, layout: Layout, scan: Scan, header: Header, role: Role | None
) -> tuple[dict[str, Any], int]:
    """The stream's encoding, and the size of a sample."""
    records = scan.sound if role == "target" else scan.training
    categories: list[list[str] | None] = [None] * len(layout.names)
    path, chosen = header.path, header.positions(keys.text_columns, f"reader.streams.{name}")
    for column in np.flatnonzero(layout.text).tolist():
        categories[column] = values = _categories(name, column, scan.parsed, records)
        found = f"{path}: the text column {layout.names[column]} has {len(values)} different values"
        advice = f"leave it out of reader.streams.{name} (`exclude` does so for `rest`)"
        if len(values) > MOST_CATEGORIES and not keys.sparse:
            raise ExpctlError(f"{found}; {advice}, or make the stream sparse")
        meant = layout.positions[column] in chosen
        if looks_measured(values) and not meant:
            raise ExpctlError(
                f"{found}, such as {values[0]!r}, which look like quantities or dates; make them "
                f"plain numbers, or {advice}, or list it in text_columns if they are categories"
            )
        if not values:
            log.warning(f"{path}: the text column {layout.names[column]} is empty in train")
        elif len(values) > 2 and all(map(_QUANTITY.match, values)) and not meant:
            log.warning(
                f"{found}, such as {values[0]!r}, each an input of its own; if they are quantities "
                "or dates, make them plain numbers, and if not, list the column in text_columns"
            )
        elif len(values) > max(20, scan.parsed.notes.records / 2):
            log.warning(f"{found}, each an input of its own; if it is an id, {advice}")
        if doubt := doubt_about(values):
            log.warning(f"{path}: in the column {layout.names[column]}, {doubt}")
    fill = None
    if layout.gaps:
        fill = [0.0] * len(layout.names) if keys.missing == "zero" else _means(name, layout, scan)
    size = sum(1 if values is None else len(values) for values in categories)
    if not size:
        raise ExpctlError(f"{path}: {layout.describe()} has no value in any record of train")
    return {"columns": list(layout.names), "categories": categories, "fill": fill}, size


def size_in_file(name: str, layout: Layout, parsed: Parsed) -> int:
    """The size that a sample would have with the text values of all records, held out or not."""
    return sum(
        len(_categories(name, column, parsed, None)) if text else 1
        for column, text in enumerate(layout.text)
    )


def _categories(name: str, column: int, parsed: Parsed, records: Array | None) -> list[str]:
    found = parsed.notes.vocabularies[vocabulary_name(name, column)]
    used = np.zeros(len(found) + 1, bool)
    for _, piece in parsed.pieces(name, records):
        used[piece.dense()[:, column].astype(np.int64)] = True
    return list(classes_of([found[code] for code in np.flatnonzero(used[:-1])]))


def _means(name: str, layout: Layout, scan: Scan) -> list[float]:
    sums, counts = np.zeros(len(layout.names)), np.zeros(len(layout.names))
    for _, piece in scan.parsed.pieces(name, scan.training):
        rows = piece.dense()
        counts += len(rows)
        if f"gaps {name}" in scan.parsed.notes.warnings:
            counts -= np.isnan(rows).sum(axis=0)
            rows = np.nan_to_num(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            sums += rows.sum(axis=0, dtype=np.float64)
    means: list[float] = np.where(layout.text, 0, np.nan_to_num(sums / counts.clip(1))).tolist()
    return means


class Features(Decoder):
    """The parsed rows have a number, NaN or a text's code for each column."""

    def __init__(self, name: str, stream: Stream, parsed: Parsed, complete: bool) -> None:
        """`complete`: whether a text that training never saw is a fault, and not all zeros."""
        super().__init__(name, stream, parsed)
        self._complete = complete
        categories = stream.encoding["categories"]
        self._fill = stream.encoding["fill"] if f"gaps {name}" in parsed.notes.warnings else None
        self._starts = offsets_of(np.array([1 if c is None else len(c) for c in categories]))
        self._text = {
            column: translation(spelled_as(values, self._found(column)), list(map(plain, values)))
            for column, values in enumerate(categories)
            if values is not None
        }
        self.width = len(categories) if stream.sparse else None

    def __call__(self, column: Column, variation: Variation | None) -> Column:
        rows = column.dense()
        if self._fill is not None:
            rows = np.where(np.isnan(rows), np.array(self._fill, rows.dtype), rows)
        if self._text or self.stream.sparse:
            return super().__call__(Column(self._entries(rows), column.offsets), variation)
        return super().__call__(Column(rows, column.offsets), variation)

    def _entries(self, rows: Array) -> SparseRows:
        indices, values = np.tile(self._starts[:-1], (len(rows), 1)), rows.copy()
        for column, classes in self._text.items():
            found = classes[rows[:, column].astype(np.int64)]
            indices[:, column] += found
            values[:, column] = found != NO_LABEL
        kept = values != 0
        return SparseRows(offsets_of(kept.sum(axis=1)), indices[kept], values[kept], self.shape)

    def faults(self) -> Iterator[tuple[int, str]]:
        return heapq.merge(*map(self._unseen, self._text if self._complete else ()))

    def warnings(self) -> Iterator[tuple[int, str]]:
        for column in () if self._complete else self._text:
            for record, message in islice(self._unseen(column), 1):
                yield record, f"{message}; such values are read as empty, all zeros"

    def _found(self, column: int) -> list[str]:
        return self.parsed.notes.vocabularies[vocabulary_name(self.name, column)]

    def _unseen(self, column: int) -> Iterator[tuple[int, str]]:
        classes, title = self._text[column], self.stream.encoding["columns"][column]
        if NO_LABEL not in classes[:-1]:
            return
        malformed = [record for record, _, _ in self.parsed.notes.faults]
        for records, piece in self.parsed.pieces(self.name):
            codes = piece.dense()[:, column].astype(np.int64)
            rows = np.flatnonzero((classes[codes] == NO_LABEL) & (codes != NO_LABEL))
            at = records[rows if piece.offsets is None else owners(piece.offsets, rows)]
            for first in np.flatnonzero(~np.isin(at, malformed)):
                value = self._found(column)[codes[rows[first]]]
                yield int(at[first]), f"training never saw {value!r} in the column {title}"
