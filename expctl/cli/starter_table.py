"""The experiment that `expctl init` writes for a table."""

from pathlib import Path

from expctl.cli.starter import AS_CLASS, CLASSIFIER, Starter, data_sets, epochs_for, scalar
from expctl.cli.survey import LIKE_AN_ID, Survey, survey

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


def for_table(path: Path, experiment: Path, label: str | None, task: str | None) -> Starter:
    table = survey(str(path), label, task)
    kind = f"one of {table.classes} classes" if table.classes else "a number"
    columns = f"{len(table.features)} column{'s' * (len(table.features) > 1)}"
    notes = [f"{column} is left out: {why}." for column, why in table.left_out.items()]
    if lines := table.faulty_lines:
        notes += [f"Rows skipped for no label or a fault: {len(lines)}, first on line {lines[0]}."]
    ids = [scalar(name) for name, why in table.left_out.items() if why == LIKE_AN_ID]
    writing = f"input_columns: [{ids[0]}]  # copied beside each prediction\n" if ids else ""
    classifier = "  z: dense(h, labels.dim)\n" + CLASSIFIER.format(labels="labels")
    minibatch = 32 if table.rows < 10_000 else 128
    return Starter(
        purpose=f"Predicts {table.label}, {kind}, from {columns} of {table.rows:,} rows.",
        notes=notes,
        reader=_reader(path, experiment, table),
        network=_HIDDEN + (classifier if table.classes else _REGRESSOR),
        writing=writing + AS_CLASS * bool(table.classes),
        new="NEW.csv",
        minibatch=minibatch,
        epochs=epochs_for(3000, minibatch, table.rows),
        objective="err" if table.classes else "mae",
    )


def _reader(path: Path, experiment: Path, table: Survey) -> str:
    named_as_csv = path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    text = "format: csv\n" * (not named_as_csv) + data_sets({"train": path}, experiment)
    if lines := table.faulty_lines:
        text += f"max_errors: {len(lines)}  # rows with no label or a fault, "
        text += f"first on line {lines[0]}\n"
    text += "streams:  # the network's inputs\n  features:\n"
    text += "    columns: rest  # text becomes one-hot, and an empty cell its column's mean\n"
    if table.left_out:
        text += "    exclude:\n"
        text += "".join(f"      - {scalar(n)}  # {why}\n" for n, why in table.left_out.items())
    if table.classes:
        return f"{text}  labels: {{columns: [{scalar(table.label)}], categorical: true}}\n"
    return f"{text}  target: {{columns: [{scalar(table.label)}]}}\n"
