"""`objective`: the one number by which a sweep ranks its trials."""

from collections.abc import Iterator, Sequence

from expctl.actions.preview import Outline
from expctl.core.errors import Problem, suggestion
from expctl.core.streams import VALIDATION

_SCORING = ("test", "cv")


def objectives(outlines: Sequence[Outline]) -> list[str]:
    """What a plan's results will hold, best suited for ranking first; test data comes last."""
    ranked: list[tuple[int, str]] = []
    for outline in reversed(outlines):
        command = outline.command
        validated = VALIDATION in outline.data_sets
        if command.action.trains:
            sources = [(2, command.name), *([(0, VALIDATION)] if validated else [])]
        else:
            sources = [(1 if validated else 3, command.name)] * (command.action_name in _SCORING)
        ranked += [(r, f"{source}.{node}") for r, source in sources for node in _scored(outline)]
    return [name for _, name in sorted(ranked, key=lambda pair: pair[0])]


def _scored(outline: Outline) -> list[str]:
    if chosen := getattr(outline.command.action, "eval_nodes", None):
        return list(chosen)
    network = outline.model.graph if outline.model else outline.command.network
    return [*network.metrics, *filter(None, [network.criterion])]


def objective_problems(objective: str | None, outlines: Sequence[Outline]) -> Iterator[Problem]:
    """An objective may name a command that is left out this time, but no node that is unknown."""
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
