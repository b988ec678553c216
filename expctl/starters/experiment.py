"""The text of the experiments that `expctl init` writes, whatever their data."""

import json
import math
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from expctl.config.bundled import BUNDLED_DATA
from expctl.config.yaml_files import dump_yaml
from expctl.core.errors import ExpctlError
from expctl.core.wording import first_few

FEWEST_RECORDS = 10
HOLDOUT = 0.15
_MOST_LISTED = 30
_LIST_WIDTH = 76

CLASSIFIER = """\
  prediction: softmax(z)
  ce: cross_entropy_with_softmax({labels}, z)
  err: classification_error({labels}, z)
criterion: ce  # what training minimises
metrics: [{metrics}]
outputs: [prediction]
"""
"""The end of a network whose scores are `z`."""

AS_CLASS = "format: {type: category}  # the class; `real` gives each one's probability\n"


class _Text(Template):
    delimiter = "%"


_EXPERIMENT = _Text("""\
# %purpose
# Train, test, and write the predictions for the test data:   expctl %file
# Change any key for one run:                                 expctl %file sgd.max_epochs=5
# Print the plan and run nothing:                             expctl check %file
# Explain the keys of a section or an action:                 expctl --help sgd
command: [%commands]
seed: 1
objective: validation.%objective  # what a sweep ranks by

reader:
%reader
network:
%network
sgd:
%sgd  keep_checkpoints: 1

%{blocks}\
%{predicting}\
# To write this section's output for new data:
#   expctl %file --run command=write model_path=MODEL write.data=new reader.files.new=%new
write:
  writer: csv
%writing
# To search for better settings, install the extra `search` and remove the # from these lines.
# sweep:
#   method: tpe
#   trials: 20
#   params:
%search""")

_PREDICTING = """\
# To predict for new data, a run's model.safetensors is enough:
#   expctl predict MODEL {new} -o answers.csv
"""

_GENERATING = """\
# To continue other prompts, give a run's or a sweep's folder:
#   expctl generate FOLDER "Any prompt" method=sample temperature=0.8
"""

_ADAM = """\
optimizer: adam
learning_rate: {rate}  # or a schedule: {rate}*10:0.0003 is ten epochs, then the rest
minibatch_size: {minibatch}
max_epochs: {epochs}
early_stopping: {{patience: {patience}}}  # ends with the best epoch on the validation data
"""

_ADAMW = """\
optimizer: adamw
learning_rate: {{peak: {rate}, warmup: 1, decay: cosine}}  # falls to 0 by the last epoch
minibatch_records: {minibatch}
max_epochs: {epochs}
early_stopping: {{patience: {patience}}}  # ends with the best epoch on the validation data
"""

COSINE_SEARCH = """\
sgd.learning_rate.peak: {low: 0.0003, high: 0.03, log: true}
network.vars.hidden: [32, 64, 128]
"""

_SEARCH = """\
sgd.learning_rate: {low: 0.0003, high: 0.03, log: true}
network.vars.hidden: [32, 64, 128]
"""


@dataclass(frozen=True)
class Starter:
    """What depends on the data. `reader`, `network`, `sgd` and `writing` are sections' lines."""

    purpose: str
    notes: Sequence[str]
    """What was decided, for the user to know."""
    reader: str
    network: str
    writing: str
    new: str
    """Stands for data to predict for."""
    sgd: str
    search: str = _SEARCH
    """The lines of `sweep.params`."""
    objective: str = "err"
    commands: Sequence[str] = ("train", "test", "write")
    blocks: str = ""
    """Those of other commands than `write`, each with an empty line after it."""

    def text(self, file: str) -> str:
        using = _GENERATING if "generate" in self.commands else _PREDICTING
        return _EXPERIMENT.substitute(
            vars(self),
            purpose=_on_one_line(self.purpose),
            file=_on_one_line(file),
            commands=", ".join(self.commands),
            predicting=using.format(new=self.new),
            sgd=_indented(self.sgd),
            search=textwrap.indent(self.search, "#     "),
            reader=_indented(self.reader),
            network=_indented(self.network),
            writing=_indented(self.writing),
        )


def adam(minibatch: int, epochs: int, rate: float) -> str:
    """The lines of `sgd` for a constant rate."""
    return _ADAM.format(
        rate=rate, minibatch=minibatch, epochs=epochs, patience=max(epochs // 10, 3)
    )


def adamw(records: int, epochs: int, rate: float) -> str:
    """The lines of `sgd` for a rate that rises and falls, on minibatches of so many sequences."""
    return _ADAMW.format(rate=rate, minibatch=records, epochs=epochs, patience=max(epochs // 4, 5))


def epochs_for(updates: int, minibatch: int, samples: int) -> int:
    """Enough for about so many updates. Early stopping ends most runs sooner."""
    return min(max(math.ceil(updates * minibatch / samples), 10), 300)


def require_records(path: Path | str, count: int, noun: str) -> None:
    if count < FEWEST_RECORDS:
        raise ExpctlError(
            f"{path} has {count} usable {noun}, and at least {FEWEST_RECORDS} are needed"
        )


def list_of(names: Sequence[str]) -> str:
    """For a note: the first few names, and how many more there are."""
    shown = [name if name.isprintable() and ", " not in name else repr(name) for name in names]
    return first_few(shown, _MOST_LISTED)


def reader_keys(keys: Mapping[str, object]) -> str:
    """The lines for some keys whose values are scalars, or lists of them."""
    return "".join(
        f"{key}: {listed(value) if isinstance(value, list | tuple) else scalar(value)}\n"
        for key, value in keys.items()
    )


def listed(values: Iterable[object]) -> str:
    """Scalars as a list in YAML. A long one goes on in lines that are indented past any key."""
    lines = [""]
    for item in map(scalar, values):
        if lines[-1] and len(lines[-1]) + len(item) > _LIST_WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    return "[" + "\n      ".join(map(str.rstrip, lines)).removesuffix(",") + "]"


def data_sets(files: Mapping[str, Path], experiment: Path, share: float = HOLDOUT) -> str:
    """`reader.files`, and a holdout for the data sets that have no file."""
    lines = [f"  {name}: {path_from(experiment, path)}\n" for name, path in files.items()]
    if held := [f"{name}: {share}" for name in ("validation", "test") if name not in files]:
        lines += [
            "# Set aside from train. With files for these, list them above and remove this.\n",
            f"holdout: {{{', '.join(held)}}}\n",
        ]
    return "files:\n" + "".join(lines)


def path_from(experiment: Path, data: Path) -> str:
    """Relative to the experiment if the two are near, so that they can move together."""
    relative = os.path.relpath(data.resolve(), experiment.resolve().parent)
    if data.parent == BUNDLED_DATA:
        written = f"${{bundled_data}}/{data.name}"
    elif relative.startswith("../../"):
        written = _literal(str(data.resolve()))
    else:
        written = f"${{config_dir}}/{_literal(relative)}"
    if not written.isprintable():
        return json.dumps(written)
    return dump_yaml({"k": written}).removeprefix("k: ").rstrip()


def scalar(value: object) -> str:
    """A user's text, number or truth as YAML, also within brackets."""
    if not isinstance(value, str):
        return json.dumps(value)
    text = _literal(value)
    return dump_yaml([text]).strip()[1:-1] if text.isprintable() else json.dumps(text)


def _literal(text: str) -> str:
    """Text that is not to be read as an interpolation."""
    return text.replace("${", r"\${")


def _indented(lines: str) -> str:
    return textwrap.indent(lines, "  ")


def _on_one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
