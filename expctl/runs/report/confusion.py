"""A test's confusion matrix, beside each class's precision, recall and F1."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from expctl.runs.display.summary import Grid
from expctl.runs.report.markup import Content, Html, folded, table, tag

MOST_CLASSES = 30
MOST_MISTAKES = 15
MEASURES = {"precision": "precision", "recall": "recall", "f1": "F1"}


def confusion(result: Mapping[str, Any]) -> Content:
    """The matrix, with true classes as rows; with many classes, the commonest mistakes."""
    labels, matrix = [str(label) for label in result["labels"]], result["matrix"]
    values: list[list[Any]] = [
        [label, *(result[measure][index] for measure in MEASURES), sum(matrix[index])]
        for index, label in enumerate(labels)
    ]
    rows = [
        [label, *("" if v is None else f"{v:.3f}" for v in measures), f"{count:,}"]
        for label, *measures, count in values
    ]
    classes = table(Grid(["class", *MEASURES.values(), "samples"], rows), values)
    if len(labels) <= MOST_CLASSES:
        return tag("div.pair", _heat_map(labels, matrix), classes)
    return _mistakes(labels, matrix), folded(f"All {len(labels):,} classes", classes)


def _heat_map(labels: Sequence[str], matrix: Sequence[Sequence[int]]) -> Html:
    heading = "th.upright" if max(map(len, labels), default=0) > 4 else "th"
    corner = tag("th.corner", "true ↓  predicted →")
    rows = [tag("tr", corner, (tag(heading, tag("span", label)) for label in labels))]
    for row, (label, counts) in enumerate(zip(labels, matrix, strict=True)):
        total = sum(counts) or 1
        cells = [
            _cell(count, count / total, row == column, f"{label} taken for {labels[column]}")
            for column, count in enumerate(counts)
        ]
        rows.append(tag("tr", tag("th", label), cells))
    return tag("div.wide", tag("table.matrix", rows))


def _cell(count: int, share: float, right: bool, meaning: str) -> Html:
    if not count:
        return tag("td.none", "·")
    strength = round(10 + 90 * (share if right else share**0.5))
    name = f"td.{'right' if right else 'wrong'}{'.strong' if strength > 60 else ''}"
    return tag(name, f"{count:,}", style=f"--share:{strength}%", title=f"{meaning}: {share:.1%}")


def _mistakes(labels: Sequence[str], matrix: Sequence[Sequence[int]]) -> Html:
    cells = (
        (count, row, column)
        for row, counts in enumerate(matrix)
        for column, count in enumerate(counts)
        if count and row != column
    )
    rows = [
        [labels[row], labels[column], f"{count:,}", f"{count / sum(matrix[row]):.1%}"]
        for count, row, column in heapq.nlargest(MOST_MISTAKES, cells)
    ]
    return table(Grid(["true class", "taken for", "samples", "of the class"], rows, text_columns=2))
