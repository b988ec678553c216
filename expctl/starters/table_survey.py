"""What `expctl init` needs to know about a table: its target, and which columns to leave out."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.encoders.features import MOST_CATEGORIES, looks_measured
from expctl.data.formats.table.cell_kinds import EITHER_MARK
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.formats.table.layout import Numbers
from expctl.data.formats.table.numbers import read_numbers
from expctl.data.formats.table.rows import texts
from expctl.starters.dry_read import DryRead, Findings
from expctl.starters.experiment import require_records
from expctl.starters.request import ReaderKeys, StarterRequest, Task
from expctl.starters.table_dialect import dialect_keys, label_position, table_of

MOST_CLASSES = 20
"""Whole numbers with more values than this are taken for a quantity."""

LIKE_AN_ID = "it looks like an id"

_NAME_IT = "name the column to predict with --label"
_NAMED_LIKE_ID = re.compile(
    r"(?i:(^|[\W_])(id|index|idx|key|no|nr|row|uuid)\.?$|^unnamed|^#)|[a-z]I[dD]$"
)
_NAMED_LIKE_COUNTER = re.compile(
    r"(?i)^(row|case|record|sample|obs|subject|patient|participant|serial|respondent|\.\.\.\d)"
    r"|(num|number)$"
)
_PLACEHOLDERS = frozenset(
    ["unknown", "missing", "not available", "n.a.", "n.d.", "nd", "tbd", ".", "..", "--", "–", "—"]
)
"""What people write in a column of numbers for no value, beside what the reader knows."""


def title_of(column: str | int) -> str:
    return f"column {column}" if isinstance(column, int) else column


@dataclass
class _Column:
    key: str | int
    """How the config names it."""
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
    wrong_kinds: set[str] = field(default_factory=set)
    """The different texts of the wrong cells, in lower case."""
    _pieces: list[Any] = field(default_factory=list)

    @property
    def title(self) -> str:
        return title_of(self.key)

    def take(self, cells: pa.Array, lines: Array) -> None:
        if self.is_text:
            trimmed = pc.utf8_trim_whitespace(texts(cells))
            present = trimmed.filter(pc.not_equal(trimmed, ""))
            self._pieces.append(present.unique())
            self.has_gaps |= len(present) < len(cells)
        else:
            numbers, wrong = read_numbers(cells, self.style)
            present = numbers[np.isfinite(numbers)]
            self._pieces.append(np.unique(present))
            if len(wrong := np.union1d(wrong, np.flatnonzero(np.isinf(numbers)))):
                self._take_wrong(cells.take(wrong), lines[wrong])
        self.count += len(present)

    def _take_wrong(self, cells: pa.Array, lines: Array) -> None:
        cells = pc.utf8_trim_whitespace(cells)
        self.wrong += len(cells)
        self.wrong_kinds.update(pc.utf8_lower(cells).unique().to_pylist())
        self.first_wrong = self.first_wrong or f"{cells[0].as_py()[:40]!r} on line {lines[0]}"
        at = pc.index(pc.match_substring_regex(cells, EITHER_MARK), True).as_py()
        if at >= 0 and not self.ambiguous:
            self.ambiguous = f"{cells[at].as_py()!r} on line {lines[at]}"

    @cached_property
    def values(self) -> Any:
        """The different ones, once all cells are taken; numbers are sorted."""
        if self.is_text:
            return pa.chunked_array(self._pieces, pa.string()).unique()
        return np.unique(np.concatenate([np.zeros(0), *self._pieces]))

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

    def flaw(self) -> str | None:
        """Why it would not help as a feature."""
        count, distinct = self.count, len(self.values)
        if self.wrong and not count:
            return "it holds dates, times or codes, and not numbers"
        if self.too_wrong:
            return f"{self.wrong:,} cells are not numbers, first {self.first_wrong}"
        if distinct < 2 and not (distinct and self.has_gaps):
            return "it never changes" if distinct else "it is empty"
        if self.is_id:
            return LIKE_AN_ID
        if self.is_text and (
            distinct > min(max(20, count / 2), MOST_CATEGORIES / 2) or distinct == count
        ):
            return "it is text with too many different values"
        if self.is_text and looks_measured(self.values.to_pylist()):
            return "it holds dates or quantities with units, and not plain numbers"
        return None


@dataclass(frozen=True)
class TableSurvey:
    """What a table holds, as the reader will see it."""

    keys: ReaderKeys
    """Of the reader: how the file is written."""
    label: str | int
    features: int
    left_out: dict[str | int, str]
    """Column to reason."""
    found: Findings


def survey_table(request: StarterRequest) -> TableSurvey:
    """Judges each column by all its cells."""
    path, label, task = request.data, request.label, request.task
    keys = dialect_keys(path, label, request.keys)
    table = table_of(path, keys, label)
    target = label_position(table, label)
    rows, columns = _scan(table)
    if placeholders := {p for c in columns.values() for p in _PLACEHOLDERS & c.wrong_kinds}:
        keys = {**keys, "missing_values": [*table.options.missing_values, *sorted(placeholders)]}
        rows, columns = _scan(table_of(path, keys, label))
    require_records(path, rows, "rows")
    if (goal := columns.pop(target, None)) is None:
        raise ExpctlError(f"column {target} of {path} has no name; {_NAME_IT}")
    if not label and goal.is_id:
        raise ExpctlError(f"the last column, {goal.title}, is an id; {_NAME_IT}")
    classifies = _classifies(goal, task)
    for column in [*columns.values(), *[goal] * (not classifies)]:
        if column.ambiguous:
            raise ExpctlError(
                f"{path}: in {column.title}, {column.ambiguous} may have decimals or thousands; "
                "say which with reader.decimal"
            )
    flaws = _flaws(columns, classifies)
    if len(flaws) == len(columns):
        why = "".join(f"; not {c.title}, for {flaws[c.key]}" for c in [*columns.values()][:20])
        raise ExpctlError(f"{path} has no column to predict {goal.title} from{why}")
    name = "labels" if classifies else "target"
    streams = {
        "features": {"columns": "rest", "exclude": list(flaws)},
        name: {"columns": [goal.key], "categorical": classifies},
    }
    found = DryRead({"train": path}, streams=streams, **keys).findings(name)
    require_records(path, found.records, "rows")
    if classifies and len(found.classes) < 2:
        raise ExpctlError(f"{goal.title} never changes in the rows that can be read; {_NAME_IT}")
    return TableSurvey(keys, goal.key, len(columns) - len(flaws), flaws, found)


def _scan(table: Csv) -> tuple[int, dict[int, _Column]]:
    """The number of rows that are not malformed as a whole, and their named columns."""
    header = table.header
    named = [position for position, name in enumerate(header.names) if name]
    header.positions([header.names[position] for position in named], "")  # refuses doubled names
    columns = {
        at: _Column(
            header.names[at] if table.has_header else at, at in header.text, header.numbers_of(at)
        )
        for at in named
    }
    count = 0
    for rows in table.rows(named, None):
        sound = np.delete(np.arange(len(rows)), list(rows.faults))
        count, lines = count + len(sound), rows.places[sound]
        for position, column in columns.items():
            cells = rows.columns[position]
            column.take(cells.take(sound) if rows.faults else cells, lines)
    return count, columns


def _flaws(columns: Mapping[int, _Column], classifies: bool) -> dict[str | int, str]:
    """Why each column that is left out is.

    One that counts the rows from 0 or 1 would give away the classes of a sorted file. But it can be
    a dose or a day: it stays if nothing else does, and under such a name, to predict a number.
    """
    flaws = {at: flaw for at, column in columns.items() if (flaw := column.flaw())}
    counters = [
        at
        for at, column in columns.items()
        if at not in flaws and column.counts_rows and column.values[0] in (0, 1)
        if classifies or column.key == 0
    ]
    if len(flaws) + len(counters) < len(columns):
        flaws |= dict.fromkeys(counters, LIKE_AN_ID)
    return {columns[at].key: flaws[at] for at in sorted(flaws)}


def _classifies(label: _Column, task: Task | None) -> bool:
    distinct = len(label.values)
    if distinct < 2 and not label.wrong:
        raise ExpctlError(f"{label.title} never changes; {_NAME_IT}")
    if label.is_text and task == "regression":
        raise ExpctlError(f"{label.title} holds text, and regression needs numbers")
    if label.is_text and distinct > label.count / 2 and not task:
        raise ExpctlError(
            f"{label.title} has {distinct} different texts in {label.count} rows, "
            f"too many for classes; {_NAME_IT}"
        )
    different = distinct + len(label.wrong_kinds)
    few = different <= min(MOST_CLASSES, (label.count + label.wrong) / 2)
    guess = label.is_text or (label.is_whole and few)
    classifies = task == "classification" if task else guess
    if label.too_wrong and not classifies and not label.ambiguous:
        raise ExpctlError(
            f"{label.wrong:,} cells of {label.title} are not numbers, first {label.first_wrong}; "
            f"if they stand for no value, list them in reader.missing_values, or else {_NAME_IT}"
        )
    return classifies
