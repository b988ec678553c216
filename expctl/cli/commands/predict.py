"""`expctl predict MODEL DATA`: a model's answers for a file, with no experiment."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from expctl import backends
from expctl.cli.arguments import PredictArguments
from expctl.cli.stored_runs import named_run
from expctl.config.literals import interpreted
from expctl.config.merge import merged, nested
from expctl.config.overrides import parse_override
from expctl.config.tree import dotted
from expctl.config.validation import validate
from expctl.core.errors import Problem, Refusal
from expctl.data.options import ReaderOptions
from expctl.data.writers.base import STANDARD_OUTPUT
from expctl.parallel.communicator import Communicator
from expctl.predicting import Predictions, check_output_file, load_for_predicting, requested_nodes
from expctl.runs.display.log import native_output_dropped
from expctl.sweeps.folder import BEST, is_sweep, read_sweep


def main(arguments: PredictArguments) -> int:
    path, data = _model_file(arguments.model), Path(arguments.data).expanduser()
    output = str(Path(arguments.output or STANDARD_OUTPUT).expanduser())
    check_output_file(output, [path, data])
    changes = _reader_changes(arguments.settings)
    model, settings = load_for_predicting(path)
    nodes = requested_nodes(model.graph, arguments.nodes)
    predictions = Predictions(model, nodes, settings, data, changes, arguments.kept)
    with native_output_dropped():
        backends.start(settings, Communicator())
    predictions.save(output)
    return 0


def _model_file(name: str) -> Path:
    """The file itself, or the last model that a run wrote."""
    path = Path(name).expanduser()
    if not path.exists():
        raise Refusal.of(name, "there is no such model file or folder of a run")
    if not path.is_dir():
        return path
    if is_sweep(path):
        raise Refusal.of(name, _no_single_model(path))
    if not (models := named_run(path).models()):
        raise Refusal.of(name, "this run has left no model")
    return next(reversed(models.values()))


def _no_single_model(sweep: Path) -> str:
    """A fold's model has seen only a part of the data, so it is not the one to suggest."""
    message = "this sweep has a model for each trial; give a trial's folder"
    if not read_sweep(sweep).folds:
        return f"{message}, as `expctl runs {shlex.quote(str(sweep))}` lists them"
    experiment = shlex.quote(str(sweep / BEST)) if (sweep / BEST).exists() else "EXPERIMENT"
    return f"{message}, or train one without folds: expctl {experiment} reader.split.folds=null"


def _reader_changes(words: Sequence[str]) -> dict[str, Any]:
    config: dict[str, Any] = {"reader": {}}
    for word in words:
        if not word.startswith("reader.") or "=" not in word:
            raise Refusal.of(word, "after one model and one DATA, give only reader.KEY=VALUE")
        override = parse_override(word)
        config = merged(config, nested(override.path, override.value))
    changes: dict[str, Any] = interpreted(config)["reader"]
    _, faults = validate(ReaderOptions, changes, ("reader",))
    if faults:
        raise Refusal(Problem(dotted(("reader", *f.path)), f.message) for f in faults)
    return changes
