"""`expctl predict MODEL DATA`: a model's answers for a file, with no experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from expctl import backends
from expctl.cli.arguments import PredictArguments
from expctl.cli.named_model import named_model
from expctl.config.literals import interpreted
from expctl.config.merge import merged, nested
from expctl.config.overrides import parse_override
from expctl.config.validation import validated
from expctl.core.errors import Refusal
from expctl.data.options import ReaderOptions
from expctl.data.writers.base import STANDARD_OUTPUT
from expctl.parallel.communicator import Communicator
from expctl.predicting import Predictions, check_output_file, load_for_predicting, requested_nodes
from expctl.runs.display.log import native_output_dropped


def main(arguments: PredictArguments) -> int:
    path, data = named_model(arguments.model), Path(arguments.data).expanduser()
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


def _reader_changes(words: Sequence[str]) -> dict[str, Any]:
    config: dict[str, Any] = {"reader": {}}
    for word in words:
        if not word.startswith("reader.") or "=" not in word:
            raise Refusal.of(word, "after one model and one DATA, give only reader.KEY=VALUE")
        override = parse_override(word)
        config = merged(config, nested(override.path, override.value))
    changes: dict[str, Any] = interpreted(config)["reader"]
    validated(ReaderOptions, changes, ("reader",))
    return changes
