"""`model_path: best:<command>.<metric>`: the best epoch that an earlier command found."""

from collections.abc import Sequence

from expctl.actions.context.command import CommandSpec
from expctl.core.errors import ExpctlError
from expctl.graph.analysis.directions import declared, undirected
from expctl.graph.graph import Graph
from expctl.metrics.base import Direction
from expctl.runs.monitor import Result
from expctl.runs.records.results import scored_rows
from expctl.training.selection import directions_in

PREFIX = "best:"


def directions_for(command: CommandSpec, graph: Graph) -> dict[str, Direction]:
    """The direction of each of a model's nodes that has one, once the command's keys are heard."""
    if not command.trains:
        graph = declared(graph, command.network)
    return directions_in(graph, command.sgd) | dict.fromkeys(command.declare().maximize, "higher")


def parse_best(path: str) -> tuple[str, str | None] | None:
    """The command and the metric, or None for an ordinary path."""
    if not path.startswith(PREFIX):
        return None
    command, _, metric = path.removeprefix(PREFIX).partition(".")
    return command, metric or None


def resolve_best(path: str, results: Sequence[Result]) -> str:
    """The file that a model path stands for, given the results so far."""
    if (reference := parse_best(path)) is None:
        return path
    command, metric = reference
    for result in reversed(results):
        if result["command"] != command or "best" not in result:
            continue
        last = scored_rows(result)[-1]
        scored: dict[str, float] = last.get("validation") or last["metrics"]
        node = metric or next(iter(scored))
        if chosen := result["best"].get(node):
            return str(chosen["path"])
        if node in scored and node not in result.get("directions", scored):
            raise ExpctlError(f"{path}: {undirected(node)}")
    raise ExpctlError(f"{path}: {command} found no best model")
