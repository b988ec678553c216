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

from expctl.config.plan import make_plan
from expctl.core.errors import ExpctlError
from expctl.core.signals import Interrupted
from expctl.launch import launch
from expctl.runner import run_plan
from expctl.runs.log import EarlyWarnings
from expctl.runs.monitor import Monitor, Result, Stopped
from expctl.runs.results import scores
from expctl.runs.stored import is_run, open_run
from expctl.sweeps.trials import objective_value

News = dict[str, Any]
"""Some fields of a `Trial`; while it runs, its `progress` too."""

_QUIET_SECONDS = 0.2


@dataclass(frozen=True)
class Task:
    number: int
    config: dict[str, Any]
    config_dir: str
    folder: str
    resumes: bool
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
        self._max_epochs = 0
        self._told = 0.0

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

    def _judge(self, epochs: Sequence[Result]) -> None:
        task, node = self._task, self._task.pruned_by
        if node is None:
            return
        best = max if task.maximize else min
        values = (epoch["validation"].get(node) for epoch in epochs if epoch.get("validation"))
        self.curve = list(itertools.accumulate((v for v in values if v is not None), best))
        done = len(self.curve)
        if max(task.prune_after, 1) <= done <= min(len(task.medians), self._max_epochs - 1):
            own, median = self.curve[-1], task.medians[done - 1]
            if best(own, median) != own:
                raise _Pruned(
                    f"after epoch {done}, {node} was {own:.4g} and the median {median:.4g}"
                )


def perform(task: Task, tell: Callable[[News], None] = lambda _news: None) -> News:
    """Run or continue the trial, and say how it ended. Raises nothing."""
    start, watch = time.monotonic(), _Watch(task, tell)
    logging.lastResort = EarlyWarnings(quiet=True)
    try:
        ending = _scored(task, _results(task, watch))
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
    earlier = open_run(folder) if task.resumes and is_run(folder) else None
    if earlier and earlier.status == "completed":
        for entry in earlier.results:
            if "epochs" in entry:
                watch.training_began(0, entry["epochs"])
        return earlier.results
    plan = make_plan(task.config, task.config_dir, folder)
    done = earlier.results_in(folder) if earlier else None
    if (plan.settings.ranks or 1) > 1:
        return open_run(launch(plan, quiet=True, earlier=done)).results
    return run_plan(plan, quiet=True, monitor=watch, earlier=done)


def _scored(task: Task, results: list[Result]) -> News:
    ending: News = {"status": "completed", "scores": scores(results)}
    if task.objective is None:
        return ending
    value = objective_value(results, task.objective, task.maximize)
    if value is None or not math.isfinite(value):
        return ending | {"status": "failed", "error": f"it gave no finite {task.objective}"}
    return ending | {"objective": value, "scores": ending["scores"] | {task.objective: value}}
