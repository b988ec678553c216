"""What `expctl init` needs to know about a table: its target, and which columns to leave out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.cli.starter import require_records
from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.formats.delimited import read_rows
from expctl.data.formats.dialect import with_header
from expctl.data.formats.table_features import MOST_CATEGORIES
from expctl.data.formats.table_layout import Header, Numbers
from expctl.data.formats.table_numbers import read_numbers
from expctl.data.formats.table_rows import Rows, texts

MOST_CLASSES = 20
"""Whole numbers with more values than this are taken for a quantity."""

LIKE_AN_ID = "it looks like an id"

_NAME_IT = "name the column to predict with --label"
_SAMPLE = 20_000
_NAMED_LIKE_ID = re.compile(
    r"(?i:(^|[\W_])(id|index|key|no|nr|row|uuid)\.?$|^unnamed|^#)|[a-z]I[dD]$"
)


@dataclass
class _Column:
    name: str
    is_text: bool
    values: list[Any] = field(default_factory=list)
    """Of the first cells that are not empty."""
    empty: set[int] = field(default_factory=set)
    """Lines; noted only for the label."""
    wrong: set[int] = field(default_factory=set)
    """Lines with something else than a number in a column of numbers."""

    @property
    def distinct(self) -> int:
        return len(set(self.values))

    @property
    def is_whole(self) -> bool:
        return not self.is_text and all(number.is_integer() for number in self.values)

    def take(self, cells: pa.Array, lines: Array, style: Numbers) -> Array:
        """Note some more cells, and tell which of them hold a value."""
        present: Array
        if self.is_text:
            trimmed = pc.utf8_trim_whitespace(texts(cells))
            present = pc.not_equal(trimmed, "").to_numpy(zero_copy_only=False)
            self.values += trimmed.filter(present)[: _SAMPLE - len(self.values)].to_pylist()
        else:
            numbers, wrong = read_numbers(cells, style)
            present = np.isfinite(numbers)
            self.values += numbers[present][: _SAMPLE - len(self.values)].tolist()
            self.wrong.update(lines[wrong].tolist(), lines[np.isinf(numbers)].tolist())
        return present

    def flaw(self, rows: int) -> str | None:
        """Why it would not help as a feature."""
        count, distinct = len(self.values), self.distinct
        if self.wrong and not count:
            return "it holds dates, times or codes, and not numbers"
        if len(self.wrong) > max(1, rows / 20):
            return f"{len(self.wrong):,} cells are not numbers, first on line {min(self.wrong)}"
        if distinct < 2:
            return "it never changes" if distinct else "it is empty"
        counts_rows = self.is_whole and set(np.diff(self.values)) == {1}
        named = bool(_NAMED_LIKE_ID.search(self.name)) and (self.is_whole or self.is_text)
        if counts_rows or (named and distinct > count / 2):
            return LIKE_AN_ID
        if self.is_text and (
            distinct > min(max(20, count / 2), MOST_CATEGORIES / 2) or distinct == count
        ):
            return "it is text with too many different values"
        return None


@dataclass(frozen=True)
class Survey:
    label: str
    classes: int | None
    """None for a quantity."""
    features: list[str]
    left_out: dict[str, str]
    """Column to reason."""
    rows: int
    faulty_lines: list[int]


def survey(path: str, label: str | None, task: str | None) -> Survey:
    """Without a `label`, the last column is the one to predict."""
    dialect = with_header(path, [label] if label else [], None, None)
    header = dialect.header
    named = [position for position, name in enumerate(header.names) if name]
    header.positions([header.names[position] for position in named], "")  # refuses doubled names
    target = header.position(label, "--label") if label else named[-1]
    columns = {at: _Column(header.names[at], at in header.text) for at in named}
    rows, faulty = _scan(read_rows(dialect, named, None), columns, target, header)
    require_records(path, rows, "rows")
    goal = columns.pop(target)
    if not label and goal.flaw(rows) == LIKE_AN_ID:
        raise ExpctlError(f"the last column, {goal.name}, is an id; {_NAME_IT}")
    flaws = {column.name: flaw for column in columns.values() if (flaw := column.flaw(rows))}
    if not (kept := [column for column in columns.values() if column.name not in flaws]):
        why = "".join(f"; not {name}, for {flaw}" for name, flaw in flaws.items())
        raise ExpctlError(f"{path} has no column to predict {goal.name} from{why}")
    classes = _classes(goal, task)
    faulty = faulty.union(
        goal.empty, *(column.wrong for column in kept), () if classes else goal.wrong
    )
    require_records(path, sound := rows - len(faulty), "rows")
    return Survey(goal.name, classes, [c.name for c in kept], flaws, sound, sorted(faulty))


def _scan(
    chunks: Iterable[Rows], columns: dict[int, _Column], target: int, header: Header
) -> tuple[int, set[int]]:
    """Fill in the columns. Gives the number of rows, and the lines that are malformed."""
    count, faulty = 0, set()
    for rows in chunks:
        count += len(rows)
        faulty |= {int(rows.places[row]) for row in rows.faults}
        for position, column in columns.items():
            present = column.take(rows.columns[position], rows.places, header.numbers)
            if position == target:
                column.empty.update(rows.places[~present].tolist())
    return count, faulty


def _classes(label: _Column, task: str | None) -> int | None:
    distinct = label.distinct
    if distinct < 2:
        raise ExpctlError(f"{label.name} never changes; {_NAME_IT}")
    if label.is_text and task == "regression":
        raise ExpctlError(f"{label.name} holds text, and regression needs numbers")
    few = distinct <= len(label.values) / 2
    if label.is_text and not (few or task):
        raise ExpctlError(
            f"{label.name} has {distinct} different texts in {len(label.values)} rows, "
            f"too many for classes; {_NAME_IT}"
        )
    guess = label.is_text or (label.is_whole and few and distinct <= MOST_CLASSES)
    return distinct if (task == "classification" if task else guess) else None
