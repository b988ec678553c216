"""`model_path: best:<command>.<metric>`: the best epoch that an earlier command found."""

from collections.abc import Sequence

from expctl.core.errors import ExpctlError
from expctl.runs.monitor import Result

PREFIX = "best:"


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
        best = result.get("best") if result["command"] == command else None
        if best and (chosen := best.get(metric or next(iter(best)))):
            return str(chosen["path"])
    raise ExpctlError(f"{path}: {command} found no best model")
