"""A trial, and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from expctl.core.streams import VALIDATION
from expctl.runs.monitor import Result
from expctl.runs.results import scored_rows

Status = Literal["waiting", "running", "completed", "pruned", "failed", "interrupted"]
FINISHED = ("completed", "pruned")


@dataclass
class Trial:
    number: int
    """Also the name of its folder."""
    values: dict[str, Any]
    status: Status = "waiting"
    objective: float | None = None
    error: str | None = None
    seconds: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    """The best validation value so far after each epoch, where the sweep prunes."""


def objective_value(results: Sequence[Result], objective: str, maximize: bool) -> float | None:
    """Validation and `cv` count by their best epoch, and training by its last."""
    source, _, node = objective.partition(".")
    for entry in reversed(results):
        rows = scored_rows(entry)
        if source == VALIDATION:
            scored = [row.get(VALIDATION) for row in rows]
        else:
            rows = rows if "models" in entry else rows[-1:]
            scored = [row.get("metrics") for row in rows if entry["command"] == source]
        if values := [s[node] for s in scored if s and s.get(node) is not None]:
            return float(max(values) if maximize else min(values))
    return None
