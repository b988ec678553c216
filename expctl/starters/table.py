"""The experiment that `expctl init` writes for a table."""

from collections.abc import Iterator
from pathlib import Path

from expctl.data.formats.table.delimited.csv import Csv
from expctl.starters.experiment import (
    AS_CLASS,
    CLASSIFIER,
    Starter,
    data_sets,
    epochs_for,
    list_of,
    reader_keys,
    scalar,
)
from expctl.starters.request import StarterRequest
from expctl.starters.table_survey import LIKE_AN_ID, TableSurvey, survey_table, title_of

_HIDDEN = """\
vars:
  hidden: 64
nodes:  # expressions, in any order
  x: clip(normalize(features), -10, 10)  # by the training rows' mean and deviation
  h: relu(dense(x, hidden))
"""

_REGRESSOR = """\
  z: dense(h, 1)
  prediction: z / inv_std(target) + mean(target)  # in the target's own unit
  loss: squared_error(normalize(target), z)
  mae: reduce_sum(abs(prediction - target))
criterion: loss  # what training minimises
metrics: [mae]  # the mean absolute error
outputs: [prediction]
"""


def for_table(request: StarterRequest) -> Starter:
    table = survey_table(request)
    classes, rows = table.found.classes, table.found.records
    kind = f"one of {len(classes)} classes" if classes else "a number"
    columns = f"{table.features} column{'s' * (table.features > 1)}"
    ids = [scalar(name) for name, why in table.left_out.items() if why == LIKE_AN_ID]
    writing = f"input_columns: [{ids[0]}]  # copied beside each prediction\n" if ids else ""
    classifier = "  z: dense(h, labels.dim)\n" + CLASSIFIER.format(labels="labels")
    minibatch = 32 if rows < 10_000 else 128
    return Starter(
        purpose=f"Predicts {title_of(table.label)}, {kind}, from {columns} of {rows:,} rows.",
        notes=list(_notes(table)),
        reader=_reader(request.data, request.experiment, table),
        network=_HIDDEN + (classifier if classes else _REGRESSOR),
        writing=writing + AS_CLASS * bool(classes),
        new="NEW.csv",
        minibatch=minibatch,
        epochs=epochs_for(3000, minibatch, rows),
        objective="err" if classes else "mae",
    )


def _notes(table: TableSurvey) -> Iterator[str]:
    if table.found.classes:
        yield f"The classes are {list_of(table.found.classes)}."
    if isinstance(table.label, int):
        yield "The file has no header: its first row is data, and its columns count from 0."
    if isinstance(placeholders := table.keys.get("missing_values"), list | tuple):
        yield f"Among numbers, these count as empty cells: {list_of([*map(str, placeholders)])}"
    for column, why in table.left_out.items():
        yield f"{title_of(column)} is left out: {why}."
    if first := table.found.first_fault:
        skipped = table.found.skipped
        yield f"Rows skipped for no label or a fault: {skipped:,}, first on line {first[0]}."


def _reader(path: Path, experiment: Path, table: TableSurvey) -> str:
    keys = dict(table.keys)
    if keys["format"] == "csv" and Csv.claims(str(path)):
        del keys["format"]
    text = reader_keys(keys) + data_sets({"train": path}, experiment)
    if first := table.found.first_fault:
        text += f"max_errors: {table.found.skipped}  # rows with no label or a fault, "
        text += f"first on line {first[0]}\n"
    text += "streams:  # the network's inputs\n  features:\n"
    text += "    columns: rest  # text becomes one-hot, and an empty cell its column's mean\n"
    if table.left_out:
        text += "    exclude:\n"
        text += "".join(f"      - {scalar(n)}  # {why}\n" for n, why in table.left_out.items())
    if table.found.classes:
        return f"{text}  labels: {{columns: [{scalar(table.label)}], categorical: true}}\n"
    return f"{text}  target: {{columns: [{scalar(table.label)}]}}\n"
