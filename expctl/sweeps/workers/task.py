"""Running one trial, in whichever process it was sent to."""

import itertools
import logging
import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.core.signals import Interrupted
from expctl.core.streams import VALIDATION
from expctl.launch import launch
from expctl.plan.objective import objectives
from expctl.plan.plan import Plan, make_plan
from expctl.runner import run_plan
from expctl.runs.display.log import EarlyWarnings
from expctl.runs.monitor import Monitor, Result, Stopped
from expctl.runs.records.stored import open_run
from expctl.sweeps.trials import own_run, scored

News = dict[str, Any]
"""Some fields of a `Trial`; while it runs, its `progress` too."""

_QUIET_SECONDS = 0.2


@dataclass(frozen=True)
class Task:
    number: int
    config: dict[str, Any]
    config_dir: str
    folder: str
    leftover: str | None
    """Marks a run in the folder that is not this trial's, and that it replaces."""
    objective: str | None
    maximize: bool
    pruned_by: str | None
    prune_after: int
    medians: list[float]
    """For each epoch, the validation value that a trial must have reached."""


class _Pruned(Stopped):
    """The trial is too far behind."""


class _Watch(Monitor):
    def __init__(self, task: Task, tell: Callable[[News], None]) -> None:
        self.curve: list[float] = []
        self._task = task
        self._tell = tell
        self._best = max if task.maximize else min
        self._max_epochs = 0
        self._told = 0.0
        self._judged: str | None = None
        self._command: str | None = None

    def judge_only(self, plan: Plan) -> None:
        """Of several trainings, the curves that are compared are of the last that is validated."""
        watched = f"{VALIDATION}.{self._task.pruned_by}"
        names = (o.command.name for o in reversed(plan.outlines) if watched in objectives([o]))
        self._judged = next(names, None)

    def command_began(self, command: str, action: str) -> None:
        self._command = command

    def training_began(self, max_epochs: int, epochs: Sequence[Result]) -> None:
        self._max_epochs = max_epochs
        self._judge(epochs)

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        if (now := time.monotonic()) > self._told + _QUIET_SECONDS:
            self._told = now
            self._tell({"progress": [epoch, self._max_epochs, dict(metrics)]})

    def epoch_ended(self, epochs: Sequence[Result]) -> None:
        self._judge(epochs)

    def note_curve(self, epochs: Sequence[Result]) -> None:
        values = ((epoch.get(VALIDATION) or {}).get(self._task.pruned_by) for epoch in epochs)
        if finite := [value for value in values if value is not None and math.isfinite(value)]:
            self.curve = list(itertools.accumulate(finite, self._best))

    def _judge(self, epochs: Sequence[Result]) -> None:
        task, node = self._task, self._task.pruned_by
        if node is None or self._command != self._judged:
            return
        self.curve = []
        self.note_curve(epochs)
        done = len(self.curve)
        if max(task.prune_after, 1) <= done <= min(len(task.medians), self._max_epochs - 1):
            own, median = self.curve[-1], task.medians[done - 1]
            if self._best(own, median) != own:
                raise _Pruned(
                    f"after epoch {done}, {node} was {own:.4g} and the median {median:.4g}"
                )


def perform(task: Task, tell: Callable[[News], None] = lambda _news: None) -> News:
    """Run or continue the trial, and say how it ended. Raises nothing."""
    start, watch = time.monotonic(), _Watch(task, tell)
    logging.lastResort = EarlyWarnings(quiet=True)
    try:
        ending = scored(_results(task, watch), task.objective, task.maximize)
    except _Pruned as pruned:
        ending = {"status": "pruned", "error": str(pruned)}
    except Interrupted as interruption:
        ending = {"status": "interrupted", "error": str(interruption)}
    except ExpctlError as error:
        ending = {"status": "failed", "error": str(error)}
    except Exception as error:
        ending = {"status": "failed", "error": traceback.format_exception_only(error)[-1].strip()}
    return ending | {"seconds": time.monotonic() - start, "curve": watch.curve}


def _results(task: Task, watch: _Watch) -> list[Result]:
    folder = Path(task.folder)
    earlier = own_run(folder, task.leftover)
    for entry in earlier.results if earlier else ():
        if entry.get("status") == "completed":
            watch.note_curve(entry.get("epochs", ()))
    if earlier and earlier.status == "completed":
        return earlier.results
    config = task.config | {"make_mode": False} if task.leftover else task.config
    plan = make_plan(config, task.config_dir, folder)
    watch.judge_only(plan)
    done = earlier.results_in(folder) if earlier else None
    if (plan.settings.ranks or 1) > 1:
        return open_run(launch(plan, quiet=True, earlier=done)).results
    return run_plan(plan, quiet=True, monitor=watch, earlier=done)
