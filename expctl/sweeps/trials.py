"""A trial, and how it ended."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from expctl.runs.compare.groups import repetition
from expctl.runs.monitor import Result
from expctl.runs.records.folder import PROVENANCE
from expctl.runs.records.inputs import path_hash
from expctl.runs.records.results import scored_rows, scores
from expctl.runs.records.stored import StoredRun, is_run, open_run

Status = Literal["waiting", "running", "paused", "completed", "pruned", "failed", "interrupted"]
FINISHED = ("completed", "pruned")
ENDED = (*FINISHED, "failed")
SCORED = (*FINISHED, "paused")


@dataclass(frozen=True)
class Outcome:
    """How one attempt at a trial ended. The fields are those of `Trial`."""

    status: Status
    objective: float | None = None
    error: str | None = None
    seconds: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    rungs: list[float | None] = field(default_factory=list)


@dataclass
class Trial:
    """One run of a sweep, as the journal holds it."""

    number: int
    """The trial's place in the sweep, which is also the name of its folder."""
    values: dict[str, Any]
    status: Status = "waiting"
    objective: float | None = None
    error: str | None = None
    seconds: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    """The best validation value so far after each epoch, where the sweep prunes."""
    rungs: list[float | None] = field(default_factory=list)
    """Under halving, its validation value at each rung that it has reached, and at its end."""
    confirms: bool = False
    """Whether it trains a leader again with a new seed."""
    leftover: str | None = None
    """The `run_stamp` of another run that was in the trial's folder when the trial began."""

    def after(self, outcome: Outcome) -> "Trial":
        """A rung's score stays as it was judged, even if training has gone back since."""
        reached = outcome.rungs[len(self.rungs) :] if outcome.status in SCORED else []
        seconds = (self.seconds or 0) + (outcome.seconds or 0) if self.rungs else outcome.seconds
        kept: dict[str, Any] = {"rungs": self.rungs + reached, "seconds": seconds}
        return replace(self, **asdict(outcome) | kept)

    @property
    def was_compared(self) -> bool:
        """Whether its scores have counted for or against other trials."""
        return self.status in FINISHED or bool(self.rungs)

    @property
    def unseeded(self) -> dict[str, Any]:
        """The values other than seeds. Trials that agree in them are ranked as one."""
        return {key: value for key, value in self.values.items() if not is_seed(key)}

    @property
    def group(self) -> str:
        return canonical(self.unseeded)


def canonical(values: Any) -> str:
    """Text that is equal for equal values."""
    return json.dumps(values, sort_keys=True)


def is_seed(key: str) -> bool:
    """Whether a swept key only draws the same experiment again."""
    return repetition(key) is not None


def run_stamp(folder: Path) -> str | None:
    """What tells the run in a folder from any that starts there later."""
    return path_hash(folder / PROVENANCE)


def own_run(folder: Path, leftover: str | None) -> StoredRun | None:
    """A trial's run, once it has taken its folder."""
    taken = is_run(folder) and (leftover is None or run_stamp(folder) != leftover)
    return open_run(folder) if taken else None


def scored(results: Sequence[Result], objective: str | None, maximize: bool) -> Outcome:
    """The outcome of a trial whose run completed with these results."""
    figures = {name: value for name, value in scores(results).items() if math.isfinite(value)}
    if objective is None:
        return Outcome("completed", scores=figures)
    command, _, node = objective.partition(".")
    entries = [entry for entry in results if entry["command"] == command and scored_rows(entry)]
    if entries and "models" in entries[-1]:  # `cv` counts by its best in the sweep's direction.
        values = (model["metrics"].get(node) for model in entries[-1]["models"])
        if finite := [value for value in values if value is not None and math.isfinite(value)]:
            figures[objective] = max(finite) if maximize else min(finite)
    if (value := figures.get(objective)) is None:
        return Outcome("failed", error=f"it gave no finite {objective}", scores=figures)
    return Outcome("completed", value, scores=figures)
