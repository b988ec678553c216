"""The text of the experiments that `expctl init` writes."""

import json
import math
from string import Template
from typing import Any

from expctl.cli.survey import LIKE_AN_ID, Survey
from expctl.config.yaml_files import dump_yaml


class _Text(Template):
    delimiter = "%"


_EXPERIMENT = _Text("""\
# %purpose
# Train, test, and write the predictions for the test rows:   expctl %file
# Change any key for one run:                                 expctl %file sgd.max_epochs=5
# Print the plan and run nothing:                             expctl check %file
# Explain the keys of a section or an action:                 expctl --help sgd
command: [train, test, write]
seed: 1
objective: validation.%objective  # what a sweep ranks by

reader:
%format  files:
    train: %data
  # Rows set aside by the seed. With files for these, list them above and remove this.
  holdout: {validation: 0.15, test: 0.15}
%errors  streams:  # the network's inputs
    features:
      columns: rest  # text becomes one-hot, and an empty cell its column's mean
%exclude    %target

network:
  vars:
    hidden: 64
  nodes:  # expressions, in any order
    x: clip(normalize(features), -10, 10)  # by the training rows' mean and deviation
    h: relu(dense(x, hidden))
%nodes
sgd:
  optimizer: adam
  learning_rate: 0.003  # or a schedule: 0.003*10:0.001 is ten epochs, then the rest
  minibatch_size: %minibatch
  max_epochs: %epochs
  early_stopping: {patience: %patience}  # ends with the best epoch on the validation rows
  keep_checkpoints: 1

# To predict for new rows, with the model.safetensors of a run:
#   expctl %file --run command=write model_path=MODEL write.data=new reader.files.new=NEW.csv
write:
  writer: csv
%writing
# To search for better settings, remove the # from these lines.
# sweep:
#   method: tpe
#   trials: 20
#   params:
#     sgd.learning_rate: {low: 0.0003, high: 0.03, log: true}
#     network.vars.hidden: [32, 64, 128]
""")

_CLASSIFIER = """\
    z: dense(h, labels.dim)
    prediction: softmax(z)
    ce: cross_entropy_with_softmax(labels, z)
    err: classification_error(labels, z)
  criterion: ce  # what training minimises
  metrics: [err]
  outputs: [prediction]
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

_UPDATES = 3000


def starter(file: str, table: Survey, data: str, *, is_csv: bool = True) -> str:
    """`data` is the table's path as the experiment is to give it."""
    label = _flow([table.label])
    minibatch = 32 if table.rows < 10_000 else 128
    epochs = min(max(math.ceil(_UPDATES * minibatch / table.rows), 10), 300)
    ids = [name for name, why in table.left_out.items() if why == LIKE_AN_ID]
    writing = f"  input_columns: {_flow(ids[:1])}  # copied beside each prediction\n" * bool(ids)
    if table.classes:
        target, nodes = f"labels: {{columns: {label}, categorical: true}}", _CLASSIFIER
        writing += "  format: {type: category}  # the class; `real` gives each one's probability\n"
    else:
        target, nodes = f"target: {{columns: {label}}}", _REGRESSOR
    return _EXPERIMENT.substitute(
        purpose=_on_one_line(purpose(table)),
        file=_on_one_line(file),
        objective="err" if table.classes else "mae",
        format="" if is_csv else "  format: csv\n",
        data=dump_yaml({"k": data}).removeprefix("k: ").rstrip(),
        errors=_errors(table),
        exclude=_exclude(table),
        target=target,
        nodes=nodes,
        minibatch=minibatch,
        epochs=epochs,
        patience=max(epochs // 10, 3),
        writing=writing,
    )


def purpose(table: Survey) -> str:
    kind = f"one of {table.classes} classes" if table.classes else "a number"
    columns = f"{len(table.features)} column{'s' * (len(table.features) > 1)}"
    return f"Predicts {table.label}, {kind}, from {columns} of {table.rows:,} rows."


def literal(text: str) -> str:
    """Text that is not to be read as an interpolation."""
    return text.replace("${", r"\${")


def _errors(table: Survey) -> str:
    if not (lines := table.faulty_lines):
        return ""
    return (
        f"  max_errors: {len(lines)}  # rows with no label or a fault, first on line {lines[0]}\n"
    )


def _exclude(table: Survey) -> str:
    lines = [f"        - {_flow([name])[1:-1]}  # {why}\n" for name, why in table.left_out.items()]
    return "      exclude:\n" + "".join(lines) if lines else ""


def _flow(names: list[Any]) -> str:
    return "[" + ", ".join(_scalar(literal(name)) for name in names) + "]"


def _scalar(text: str) -> str:
    return dump_yaml([text]).strip()[1:-1] if text.isprintable() else json.dumps(text)


def _on_one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
