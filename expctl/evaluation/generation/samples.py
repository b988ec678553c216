"""The true sequences of a data set, and some results beside them for a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows
from expctl.data.dataset import DataSet
from expctl.data.encoders.tokens.spelling import Spelling
from expctl.evaluation.generation.task import Task

MOST_SAMPLES = 20
LONGEST_SAMPLE = 2000
"""In characters."""
_RECORDS_AT_ONCE = 256


def true_sequences(task: Task, data: DataSet, end: int | None) -> list[list[int]]:
    """Each record's tokens, without marks and end."""
    own, records = data.only([task.target]), np.arange(len(data))
    parts = np.split(records, records[_RECORDS_AT_ONCE::_RECORDS_AT_ONCE])
    return [task.bare(x, end) for part in parts for x in _tokens(own.take(part)[task.target])]


def chosen_samples(
    task: Task,
    data: DataSet | None,
    produced: Sequence[Sequence[int]],
    true: Sequence[Sequence[int]] | None,
    count: int,
) -> dict[str, Any]:
    """Evenly spaced results as rows of text, each with its record's words and its reference."""
    numbers = np.linspace(0, len(produced) - 1, min(len(produced), MOST_SAMPLES)).astype(int)
    records, columns = numbers // count, []
    if data:
        columns.append(("record", data.keys(records)))
        for name, column in data.only(task.given).take(records).items():
            if column.offsets is not None and data.width(name) == 1:
                spelling = Spelling.of(name, task.model.streams[name], None)
                columns.append((name, [spelling.text(x) for x in _tokens(column)]))
    columns.append(("generated", [task.spelling.text(produced[number]) for number in numbers]))
    if true is not None:
        columns.append(("reference", [task.spelling.text(true[record]) for record in records]))
    cut = [[_shortened(text) for text in texts] for _, texts in columns]
    rows = [list(row) for row in zip(*cut, strict=True)]
    return {"columns": [name for name, _ in columns], "rows": rows, "of": len(produced)}


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_SAMPLE else f"{text[:LONGEST_SAMPLE]}…"


def _tokens(column: Column) -> list[list[int]]:
    """The place of each step's largest element, by record."""
    rows = column.rows
    assert column.offsets is not None
    classes: Array
    if isinstance(rows, SparseRows) and (np.diff(rows.offsets) == 1).all():
        classes = rows.indices
    else:
        classes = column.dense().reshape(len(rows), np.prod(rows.shape[1:])).argmax(axis=1)
    return [part.tolist() for part in np.split(classes, column.offsets[1:-1])]
