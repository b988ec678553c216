"""Running one trial, in whichever process it was sent to."""

import itertools
import math
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.core.signals import Interrupted
from expctl.core.streams import VALIDATION
from expctl.launch import launch
from expctl.plan.objective import objectives
from expctl.plan.plan import Plan, make_plan
from expctl.runner import run_plan
from expctl.runs.display.log import early_warnings
from expctl.runs.monitor import Monitor, Result, Stopped
from expctl.runs.records.stored import StoredRun, open_run
from expctl.runs.training_results import EpochResult
from expctl.sweeps.trials import Outcome, own_run, scored
from expctl.sweeps.turns.ladder import rung_epoch, worth_pausing
from expctl.sweeps.workers.base import Progress, Tell, TrialTask
from expctl.training.checkpoints.model_files import checkpoint_folder, saved_epochs

_QUIET_SECONDS = 0.2


class _Pruned(Stopped):
    """The trial is too far behind."""


class _Paused(Stopped):
    """The trial has reached its rung."""


class _TrialMonitor(Monitor):
    """Reports a trial's progress, and stops it at its rung or if it falls behind the median."""

    def __init__(self, task: TrialTask, tell: Tell) -> None:
        self._values: list[float | None] = []
        self._task = task
        self._tell = tell
        self._best = max if task.maximize else min
        self._keeps_best = False
        self._max_epochs = 0
        self._told = 0.0
        self._judged: str | None = None
        self._command: str | None = None

    def judge_only(self, plan: Plan) -> None:
        """Of several trainings, the curves that are compared are of the last that is validated."""
        watched = f"{VALIDATION}.{self._task.pruned_by}"
        for command in (o.command for o in plan.outlines if watched in objectives([o])):
            stopping = command.sgd.early_stopping
            self._judged, self._keeps_best = command.name, bool(stopping and stopping.restore_best)

    def command_began(self, command: str, action: str) -> None:
        self._command = command

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        self._max_epochs = max_epochs
        self._judge(epochs)

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        if (now := time.monotonic()) > self._told + _QUIET_SECONDS:
            self._told = now
            self._tell(Progress(epoch, self._max_epochs, dict(metrics)))

    def epoch_ended(self, epochs: Sequence[EpochResult]) -> None:
        self._judge(epochs)

    def note_completed(self, result: Result) -> None:
        """Take the curve of a command that an earlier attempt has completed."""
        epochs = [EpochResult(**row) for row in result.get("epochs", ())]
        if (node := self._task.pruned_by) and any(node in (e.validation or {}) for e in epochs):
            self._values = [(epoch.validation or {}).get(node) for epoch in epochs]
            self._keeps_best = bool(result.get("final_epoch"))

    @property
    def curve(self) -> list[float]:
        return list(itertools.accumulate(_finite(self._values), self._best))

    def rungs(self, *, ended: bool) -> list[float | None]:
        """The value at each rung that was reached, and then at the trial's end.

        As with the objective, that is the latest epoch's, unless early stopping restores the best.
        """
        done, first = len(self._values), self._task.prune_after
        epochs = (rung_epoch(first, rung) for rung in itertools.count())
        reached = [*itertools.takewhile(lambda epoch: epoch <= done, epochs), *[done] * ended]
        kept = (self._values[0 if self._keeps_best else epoch - 1 : epoch] for epoch in reached)
        return [self._best(_finite(values), default=None) for values in kept]

    def _judge(self, epochs: Sequence[EpochResult]) -> None:
        task, node = self._task, self._task.pruned_by
        if node is None or self._command != self._judged:
            return
        self._values = [(epoch.validation or {}).get(node) for epoch in epochs]
        if (rung := task.pause_at) and rung <= len(epochs):
            if worth_pausing(rung, self._max_epochs):
                raise _Paused(f"paused by its sweep after epoch {len(epochs)}")
            return
        done = len(self.curve)
        if task.prune_after <= done <= min(len(task.medians), self._max_epochs - 1):
            own, median = self.curve[-1], task.medians[done - 1]
            if self._best(own, median) != own:
                raise _Pruned(
                    f"after epoch {done}, {node} was {own:.4g} and the median {median:.4g}"
                )


def _finite(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def run_trial(task: TrialTask, tell: Tell = lambda _progress: None) -> Outcome:
    """Run or continue the trial, and say how it ended. Raises nothing."""
    start, monitor = time.monotonic(), _TrialMonitor(task, tell)
    try:
        with early_warnings(quiet=True):
            outcome = scored(_results(task, monitor), task.objective, task.maximize)
    except _Pruned as pruned:
        outcome = Outcome("pruned", error=str(pruned))
    except _Paused:
        outcome = Outcome("paused", error=f"after epoch {task.pause_at}")
    except Interrupted as interruption:
        outcome = Outcome("interrupted", error=str(interruption))
    except ExpctlError as error:
        outcome = Outcome("failed", error=str(error))
    except Exception as error:
        outcome = Outcome("failed", error=traceback.format_exception_only(error)[-1].strip())
    rungs = monitor.rungs(ended=outcome.status == "completed") if task.halves else []
    return replace(outcome, seconds=time.monotonic() - start, curve=monitor.curve, rungs=rungs)


def _lost_checkpoints(run: StoredRun) -> bool:
    """`expctl clean` frees a pruned trial's, and `sweep.confirm` may yet make that a leader."""
    models = (run.locate(file["path"]) for file in run.trained_models().values())
    return any(
        saved_epochs(m) and not (m.exists() or checkpoint_folder(m).exists()) for m in models
    )


def _results(task: TrialTask, monitor: _TrialMonitor) -> list[Result]:
    folder = Path(task.folder)
    earlier, afresh = own_run(folder, task.leftover), bool(task.leftover)
    if earlier and earlier.status != "completed" and _lost_checkpoints(earlier):
        earlier, afresh = None, True
    for entry in earlier.results if earlier else ():
        if entry.get("status") == "completed":
            monitor.note_completed(entry)
    if earlier and earlier.status == "completed":
        return earlier.results
    config = task.config | {"make_mode": False} if afresh else task.config
    plan = make_plan(config, task.config_dir, folder)
    monitor.judge_only(plan)
    done = earlier.results_in(folder) if earlier else None
    if (plan.settings.ranks or 1) > 1:
        return open_run(launch(plan, quiet=True, earlier=done)).results
    return run_plan(plan, quiet=True, monitor=monitor, earlier=done)
