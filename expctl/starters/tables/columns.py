"""What each column of a table holds, judged by all its cells."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array
from expctl.data.encoders.dated_features import likely_readings, readings
from expctl.data.encoders.features import MOST_CATEGORIES, looks_measured
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.cell_kinds import EITHER_MARK, MISSING
from expctl.data.formats.table.layout import Numbers
from expctl.data.formats.table.numbers import read_numbers
from expctl.data.formats.table.rows import texts

Key = str | int
"""How the config names a column."""

LIKE_AN_ID = "it looks like an id"

_NAMED_LIKE_ID = re.compile(
    r"(?i:(^|[\W_])(id|index|idx|key|no|nr|row|uuid)\.?$|^unnamed|^#)|[a-z]I[dD]$"
)
_NAMED_LIKE_COUNTER = re.compile(
    r"(?i)^(row|case|record|sample|obs|subject|patient|participant|serial|respondent|\.\.\.\d)"
    r"|(num|number)$"
)
_NAMED_LIKE_DATE = re.compile(r"(?i)date|timestamp|^(day|time|ts)$|_at$")
_NAMED_DATE = re.compile(r"(?i:(^|[\W_])date($|[\W_])|^(day|timestamp)$)|[a-z]Date$")
"""A spreadsheet's numbers for days look like many a quantity, so only a plain name marks them."""
_EARLIEST, _LATEST = np.array(["1700", "2200"], "M8[us]").astype(np.int64)
"""Beyond these, what reads as a date is taken for a code."""
_GLANCE = 20
_WORDS_OF_FREE_TEXT = 4


def title_of(column: Key) -> str:
    return f"column {column}" if isinstance(column, int) else column


@dataclass(frozen=True)
class Dates:
    count: int
    """Of the cells that are dates."""
    different: int
    ambiguous: bool
    """Whether nothing tells the day from the month."""


@dataclass
class TableColumn:
    key: Key
    is_text: bool
    style: Numbers
    count: int = 0
    """Of the cells with a value."""
    has_gaps: bool = False
    """Whether it is text with empty cells, which differ from any value."""
    wrong: int = 0
    """Of the cells with something else than a number in a column of numbers."""
    first_wrong: str = ""
    ambiguous: str = ""
    """The first number that its file's decimal mark would settle."""
    unreadable: str = ""
    """What it holds, if that is neither numbers nor text."""
    _numbers: list[Array] = field(default_factory=list)
    _texts: list[pa.StructArray] = field(default_factory=list)
    """The values and counts of its text, or of its wrong cells."""

    @property
    def title(self) -> str:
        return title_of(self.key)

    def take(self, cells: pa.Array, lines: Array) -> None:
        if self.is_text:
            try:
                trimmed = pc.utf8_trim_whitespace(texts(cells))
            except pa.ArrowInvalid:
                self.unreadable = "bytes"
                return
            present = trimmed.filter(pc.not_equal(trimmed, ""))
            self._texts.append(present.value_counts())
            self.has_gaps |= len(present) < len(cells)
        else:
            numbers, wrong = read_numbers(cells, self.style)
            present = numbers[np.isfinite(numbers)]
            self._numbers.append(np.unique(present))
            if len(wrong := np.union1d(wrong, np.flatnonzero(np.isinf(numbers)))):
                self._take_wrong(texts(cells.take(wrong)), lines[wrong])
        self.count += len(present)

    def _take_wrong(self, cells: pa.Array, lines: Array) -> None:
        cells = pc.utf8_trim_whitespace(cells)
        self.wrong += len(cells)
        self._texts.append(pc.utf8_lower(cells).value_counts())
        self.first_wrong = self.first_wrong or f"{cells[0].as_py()[:40]!r} on line {lines[0]}"
        at = pc.index(pc.match_substring_regex(cells, EITHER_MARK), True).as_py()
        if at >= 0 and not self.ambiguous:
            self.ambiguous = f"{cells[at].as_py()!r} on line {lines[at]}"

    @cached_property
    def text_counts(self) -> dict[str, int]:
        """Once all cells are taken: of each text, or of each wrong cell in lower case."""
        counts: dict[str, int] = {}
        for piece in self._texts:
            for text, count in zip(*(part.to_pylist() for part in piece.flatten()), strict=True):
                counts[text] = counts.get(text, 0) + count
        return counts

    @cached_property
    def values(self) -> Any:
        """The different ones, once all cells are taken; numbers are sorted."""
        if self.is_text:
            return list(self.text_counts)
        return np.unique(np.concatenate([np.zeros(0), *self._numbers]))

    @property
    def is_whole(self) -> bool:
        return not self.is_text and bool((self.values % 1 == 0).all())

    @property
    def counts_rows(self) -> bool:
        """Whether it has each whole number of a range once, in any order."""
        once = self.is_whole and len(self.values) == self.count > 1
        return once and self.values[-1] - self.values[0] == self.count - 1

    @property
    def is_id(self) -> bool:
        """By its name and its values together."""
        name = str(self.key)
        if _NAMED_LIKE_ID.search(name) and (self.is_whole or self.is_text):
            return len(self.values) > max(1, self.count / 2)
        return bool(_NAMED_LIKE_COUNTER.search(name)) and self.counts_rows

    @property
    def too_wrong(self) -> bool:
        return self.wrong > max(1, (self.count + self.wrong) / 20)

    @cached_property
    def dates(self) -> Dates | None:
        """Text holds dates if nearly all of it reads so. Numbers must also be named like dates."""
        if self.is_text or (self.wrong and not self.count):
            said = {t: n for t, n in self.text_counts.items() if t.lower() not in MISSING}
            return _dates(list(said), np.array(list(said.values())))
        if not (_NAMED_LIKE_DATE.search(str(self.key)) and self.count and not self.wrong):
            return None
        if self.values[0] < (10**4 if _NAMED_DATE.search(str(self.key)) else 10**7):
            return None
        spelled = [np.format_float_positional(value, trim="-") for value in self.values]
        found = _dates(spelled, np.ones(len(spelled)))
        if found is None or found.count < len(spelled):
            return None
        return Dates(self.count, found.different, found.ambiguous)

    @property
    def has_many_texts(self) -> bool:
        """Whether it is text with too many different values to be categories."""
        most, distinct = min(max(20, self.count / 2), MOST_CATEGORIES / 2), len(self.values)
        return self.is_text and (distinct > most or distinct == self.count > 0)

    @property
    def is_free_text(self) -> bool:
        """Whether it holds sentences, as opposed to categories, names or codes."""
        if not self.has_many_texts or self.dates:
            return False
        words = sum(len(text.split()) for text in self.values)
        return words >= _WORDS_OF_FREE_TEXT * len(self.values)

    def flaw(self) -> str | None:
        """Why it would not help as a feature."""
        if self.unreadable:
            return f"it holds {self.unreadable}"
        if self.dates and self.dates.different > 1:
            return "nothing tells its days from its months" if self.dates.ambiguous else None
        if self.wrong and not self.count:
            return "it holds dates, times or codes, and not numbers"
        if self.too_wrong:
            return f"{self.wrong:,} cells are not numbers, first {self.first_wrong}"
        distinct = len(self.values)
        if self.dates or (distinct < 2 and not (distinct and self.has_gaps)):
            return "it never changes" if distinct else "it is empty"
        if self.is_id:
            return LIKE_AN_ID
        if self.has_many_texts:
            return "it is text with too many different values"
        if self.is_text and looks_measured(self.values):
            return "it holds times or quantities with units, and not plain numbers"
        return None


def _dates(values: list[str], counts: Array) -> Dates | None:
    """`counts` says how many cells have each of the values."""
    if not values or not any(map(np.any, map(_plausible, readings(values[:_GLANCE]).values()))):
        return None
    found = readings(values)
    moments, *others = (found[reading] for reading in likely_readings(found))
    dated = _plausible(moments)
    if counts[dated].sum() < 0.95 * counts.sum():
        return None
    ambiguous = any((np.abs(moments - other) > 0).any() for other in others)
    return Dates(int(counts[dated].sum()), len(np.unique(moments[dated])), ambiguous)


def _plausible(moments: Array) -> Array:
    plausible: Array = (moments >= _EARLIEST) & (moments < _LATEST)
    return plausible


def scan(table: Table[Any]) -> tuple[int, dict[int, TableColumn]]:
    """The number of rows that are not malformed as a whole, and the named columns by position."""
    header = table.header
    named = [position for position, name in enumerate(header.names) if name]
    header.positions([header.names[position] for position in named], "")  # refuses doubled names
    by_name = getattr(table, "has_header", getattr(table.options, "header", True) is not False)
    columns = {
        at: TableColumn(
            header.names[at] if by_name else at,
            at in header.text,
            header.numbers_of(at),
            unreadable="lists" if at in header.nested else "",
        )
        for at in named
    }
    count, plain = 0, [at for at in named if at not in header.nested]
    for rows in table.rows(plain, None):
        sound = np.delete(np.arange(len(rows)), list(rows.faults))
        count, lines = count + len(sound), rows.places[sound]
        for position in plain:
            cells = rows.columns[position]
            columns[position].take(cells.take(sound) if rows.faults else cells, lines)
    return count, columns
