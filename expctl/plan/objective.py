"""`objective`: the one number by which a sweep ranks its trials."""

from collections.abc import Iterator, Sequence

from expctl.actions.context.best import directions_for
from expctl.core.errors import Problem, suggestion
from expctl.core.streams import VALIDATION
from expctl.graph.graph import Graph
from expctl.metrics.base import Direction
from expctl.plan.outlines import Outline

_SCORING = ("test", "cv")
_KEPT, _ON_VALIDATION, _ON_TRAINING, _ON_TEST, _IF_ASKED = range(5)


def objectives(outlines: Sequence[Outline]) -> list[str]:
    """What a plan's results will hold, best suited for ranking first; test data comes last."""
    return [name for _, name in _by_suitability(outlines)]


def default_objective(outlines: Sequence[Outline], *, folds: bool = False) -> str | None:
    """The first metric on validation data, or else on the `folds`. No other is chosen unasked."""
    places = (_KEPT, _ON_VALIDATION, *[_ON_TEST] * folds)
    return next((name for place, name in _by_suitability(outlines) if place in places), None)


def objective_direction(objective: str, outlines: Sequence[Outline]) -> Direction | None:
    """An objective's direction, by its command or else the latest before it that knows the node."""
    node = objective.partition(".")[2]
    direction = latest = None
    for outline in outlines:
        graph = outline.model.graph if outline.model else Graph()
        known = directions_for(outline.command, graph) | outline.command.action.own_scores
        latest = known.get(node, latest)
        if objective in objectives([outline]):
            direction = latest
    return direction


def _by_suitability(outlines: Sequence[Outline]) -> list[tuple[int, str]]:
    ranked: list[tuple[int, str]] = []
    for outline in reversed(outlines):
        command = outline.command
        validated = VALIDATION in outline.data_sets
        if command.action.trains:
            sources = [(_ON_TRAINING, command.name), *([(_KEPT, VALIDATION)] if validated else [])]
        else:
            place = _ON_VALIDATION if validated else _ON_TEST
            sources = [(place, command.name)] * (command.action_name in _SCORING)
        for place, source in sources:
            nodes = _scored(outline, in_steps=place == _ON_TRAINING)
            ranked += [(place, f"{source}.{node}") for node in nodes]
        ranked += [(_IF_ASKED, f"{command.name}.{score}") for score in command.action.own_scores]
    return sorted(ranked, key=lambda pair: pair[0])


def _scored(outline: Outline, *, in_steps: bool) -> list[str]:
    """The nodes that a command scores. Training steps give no whole-set metric."""
    if chosen := getattr(outline.command.action, "eval_nodes", None):
        return list(chosen)
    network = outline.model.graph if outline.model else outline.command.network
    nodes = [*network.metrics, *filter(None, [network.criterion])]
    if in_steps and outline.model:
        return [node for node in nodes if node in outline.model.graph.averaged]
    return nodes


def objective_problems(objective: str | None, outlines: Sequence[Outline]) -> Iterator[Problem]:
    """What is wrong with an objective. It may name a command that is left out this time."""
    if objective is None:
        return
    source, _, metric = objective.partition(".")
    known = objectives(outlines)
    if not metric:
        yield Problem(
            "objective", f"must be validation.<metric> or <command>.<metric>, not {source}"
        )
    elif objective not in known and any(name.startswith(f"{source}.") for name in known):
        message = f"there is no {objective}; there are {', '.join(known)}"
        yield Problem("objective", message + suggestion(objective, known))
