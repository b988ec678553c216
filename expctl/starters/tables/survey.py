"""What `expctl init` needs to know about a table: its targets, its features, and its order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from expctl.core.errors import ExpctlError, NeedsReaderKey
from expctl.data.formats.table.base import Table
from expctl.starters.experiment import require_records
from expctl.starters.request import ReaderKeys, StarterRequest, Task
from expctl.starters.tables.columns import LIKE_AN_ID, Key, TableColumn, scan
from expctl.starters.tables.dialect import dialect_keys, position_of, table_of
from expctl.starters.tables.time_order import time_order

MOST_CLASSES = 20
"""Whole numbers with more values than this are taken for a quantity."""

NAME_IT = "name the column to predict with --label"

_PLACEHOLDERS = frozenset(
    ["unknown", "missing", "not available", "n.a.", "n.d.", "nd", "tbd", ".", "..", "--", "–", "—"]
)
"""What people write in a column of numbers for no value, beside what the reader knows."""


@dataclass(frozen=True)
class TableSurvey:
    """What a table holds, as the reader will see it."""

    request: StarterRequest
    keys: ReaderKeys
    """Of the reader: how the file is written."""
    rows: int
    columns: Mapping[Key, TableColumn]
    labels: Sequence[TableColumn]
    classified: frozenset[Key]
    """The labels that are classes, and no quantities."""
    features: Sequence[TableColumn]
    left_out: Mapping[Key, str]
    """Column to reason."""
    free_text: Sequence[TableColumn]
    """Those of the columns that are left out which hold sentences."""
    group: Key | None
    time: Key | Literal[True] | None

    @property
    def categories(self) -> list[TableColumn]:
        """The features that become one-hot."""
        return [column for column in self.features if column.is_text and not column.dates]

    @property
    def dates(self) -> list[TableColumn]:
        return [column for column in self.features if column.dates]


def survey_table(request: StarterRequest) -> TableSurvey:
    """Judges each column by all its cells. There may be no feature."""
    path = request.data
    keys = dialect_keys(path, request.labels, request.keys)
    table = table_of(path, keys, request.labels)
    group = None if request.group is None else position_of(table, request.group, "--group")
    targets = _targets(table, request.labels, group)
    rows, columns = scan(table)
    numeric = [column for column in columns.values() if not column.is_text]
    if placeholders := {p for column in numeric for p in _PLACEHOLDERS & column.text_counts.keys()}:
        keys = {**keys, "missing_values": [*table.options.missing_values, *sorted(placeholders)]}
        rows, columns = scan(table := table_of(path, keys, request.labels))
    require_records(path, rows, "rows")
    labels = [columns[at] for at in targets]
    if not request.labels and labels[0].is_id:
        raise ExpctlError(f"the last column, {labels[0].title}, is an id; {NAME_IT}")
    classified = frozenset(label.key for label in labels if _classifies(label, request.task))
    others = {at: column for at, column in columns.items() if at not in targets and at != group}
    for column in [*others.values(), *labels]:
        if column.ambiguous and column.key not in classified:
            raise NeedsReaderKey(
                f"{path}: in {column.title}, {column.ambiguous} may have decimals or thousands; "
                "say which with reader.decimal",
                "decimal",
            )
    flaws = _flaws(others, bool(classified))
    if request.time is None:
        time = time_order(table, others, rows) if group is None or request.forecast else None
    elif request.time in ("true", "false") and request.time not in table.header.names:
        time = True if request.time == "true" else None
    else:
        time = columns[position_of(table, request.time, "--time")].key
    return TableSurvey(
        request=request,
        keys=keys,
        rows=rows,
        columns={column.key: column for column in columns.values()},
        labels=labels,
        classified=classified,
        features=[column for column in others.values() if column.key not in flaws],
        left_out=flaws,
        free_text=[column for column in others.values() if column.is_free_text],
        group=None if group is None else columns[group].key,
        time=time,
    )


def _targets(table: Table[Any], labels: Sequence[str], group: int | None) -> list[int]:
    """The positions of the columns to predict. Default: the last one."""
    positions = list(dict.fromkeys(position_of(table, label, "--label") for label in labels))
    positions = positions or [max(at for at, name in enumerate(table.header.names) if name)]
    if group in positions:
        raise ExpctlError(f"--group is the column to predict; name another, or {NAME_IT}")
    return positions


def _flaws(columns: Mapping[int, TableColumn], classifies: bool) -> dict[Key, str]:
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


def _classifies(label: TableColumn, task: Task | None) -> bool:
    distinct = len(label.values)
    if label.unreadable:
        raise ExpctlError(f"{label.title} holds {label.unreadable}; {NAME_IT}")
    if distinct < 2 and not label.wrong:
        raise ExpctlError(f"{label.title} {'never changes' if distinct else 'is empty'}; {NAME_IT}")
    if label.is_text and task == "regression":
        raise ExpctlError(f"{label.title} holds text, and regression needs numbers")
    if label.is_text and distinct > label.count / 2 and not task:
        raise ExpctlError(
            f"{label.title} has {distinct} different texts in {label.count} rows, "
            f"too many for classes; {NAME_IT}"
        )
    different = distinct + len(label.text_counts)
    few = different <= min(MOST_CLASSES, (label.count + label.wrong) / 2)
    guess = label.is_text or (label.is_whole and few)
    classifies = task == "classification" if task else guess
    if label.too_wrong and not classifies and not label.ambiguous:
        raise NeedsReaderKey(
            f"{label.wrong:,} cells of {label.title} are not numbers, first {label.first_wrong}; "
            f"if they stand for no value, list them in reader.missing_values, or else {NAME_IT}",
            "missing_values",
        )
    return classifies
