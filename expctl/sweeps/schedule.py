"""Which trial runs next, and the loop that keeps every worker busy."""

import dataclasses
import queue
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from expctl.core.signals import Interrupted, stop_signals
from expctl.sweeps.folder import record_trial, rewrite_trials
from expctl.sweeps.inputs import InputVersions
from expctl.sweeps.results.view import SweepView
from expctl.sweeps.search import Search, medians
from expctl.sweeps.space import grid
from expctl.sweeps.sweep import FOLD, Sweep
from expctl.sweeps.trials import FINISHED, Outcome, Trial, run_stamp
from expctl.sweeps.workers.base import Progress, TrialTask, Worker

_POLL_SECONDS = 0.05


class TrialQueue:
    """Hands out a sweep's trials: unfinished ones, then new ones, then those that failed before."""

    def __init__(self, sweep: Sweep, folder: Path, trials: list[Trial]) -> None:
        self.trials = trials
        self._sweep = sweep
        self._folder = folder
        self._size = sweep.size
        self._inputs = InputVersions(sweep, folder)
        self._inputs.resume(trials)
        self.halted = False
        """Whether an input has changed, so that no further trial would compare with the rest."""
        self._first_of = {trial.group: trial.number for trial in reversed(trials)}
        """The first seed of each combination of values. It alone can be pruned, for them all."""
        self._failed = deque(trial for trial in trials if trial.status == "failed")
        self._unfinished = deque(t for t in trials if t.status not in (*FINISHED, "failed"))
        for trial in self._unfinished:
            trial.status = "interrupted"
        rewrite_trials(folder, trials)
        self._search = Search(sweep) if sweep.is_search else None
        self._grid = [] if sweep.is_search else grid(sweep.axes)
        self._learns = sweep.options.method == "tpe" or sweep.options.prune

    def next(self) -> TrialTask | None:
        """The next trial, unless there is none or it must wait for earlier ones."""
        while not self.halted and (number := self._next_number()) is not None:
            seen = self.trials[: max(number - self._sweep.workers + 1, 0)] if self._learns else []
            if any(trial.status == "running" for trial in seen):
                return None
            if number == len(self.trials):
                self._add(number, seen)
            else:
                (self._unfinished or self._failed).popleft()
            first = self._first_of[self.trials[number].group]
            if first >= len(seen) or seen[first].status != "pruned":
                running = dataclasses.replace(self.trials[number], status="running", error=None)
                return self._task(self._record(running), seen)
            self.end(number, Outcome("pruned", error=f"with trial {first}, its first seed"))
        return None

    def _next_number(self) -> int | None:
        if not self._unfinished and len(self.trials) < self._size:
            return len(self.trials)
        waiting = self._unfinished or self._failed
        return waiting[0].number if waiting else None

    def _add(self, number: int, seen: Sequence[Trial]) -> None:
        search = self._search
        values = search.draw(number, seen, self.trials) if search else self._grid[number]
        trial = Trial(number, values, leftover=run_stamp(self._folder / str(number)))
        self.trials.append(trial)
        self._first_of.setdefault(trial.group, number)

    def end(self, number: int, outcome: Outcome) -> Trial:
        """Record how a trial ended. It has failed if it read other data than the rest did."""
        trial = self.trials[number].after(outcome)
        if trial.status in FINISHED and (error := self._inputs.mismatch(trial)):
            self.halted = True
            trial = dataclasses.replace(
                trial, status="failed", error=error, objective=None, scores={}
            )
        return self._record(trial)

    def _record(self, trial: Trial) -> Trial:
        self.trials[trial.number] = trial
        record_trial(self._folder, trial)
        return trial

    def _task(self, trial: Trial, seen: Sequence[Trial]) -> TrialTask:
        sweep, folder = self._sweep, self._folder / str(trial.number)
        may_be_pruned = sweep.pruned_by and self._first_of[trial.group] == trial.number
        same_fold = [each for each in seen if each.values.get(FOLD) == trial.values.get(FOLD)]
        return TrialTask(
            number=trial.number,
            config=sweep.trial_config(trial.values, folder),
            config_dir=sweep.config_dir,
            folder=str(folder),
            leftover=trial.leftover,
            objective=sweep.objective,
            maximize=sweep.maximize,
            pruned_by=sweep.pruned_by,
            prune_after=sweep.options.prune_after,
            medians=medians(same_fold) if may_be_pruned else [],
        )


class TrialDispatcher:
    """Gives queued trials to free workers. A thread waits on each worker; all else is done here."""

    def __init__(
        self, trials: TrialQueue, workers: Sequence[Worker], view: SweepView, fail_fast: bool
    ) -> None:
        self._queue = trials
        self._free = list(reversed(workers))
        self._busy: dict[int, Worker] = {}
        self._view = view
        self._fail_fast = fail_fast
        self._stopping = False
        self._messages: queue.SimpleQueue[tuple[int, Progress | Outcome]] = queue.SimpleQueue()

    def run(self) -> None:
        """Run all trials. A signal lets them write checkpoints, and then raises `Interrupted`."""
        with stop_signals(wait=True) as signal:
            self._start_trials()
            while self._busy:
                with suppress(queue.Empty):
                    self._receive(*self._messages.get(timeout=_POLL_SECONDS))
                if signal.number:
                    self._stop()
                self._start_trials()
        if signal.number:
            raise Interrupted(signal.number)

    def _start_trials(self) -> None:
        while self._free and not self._stopping and (task := self._queue.next()):
            worker = self._busy[task.number] = self._free.pop()
            self._view.began(self._queue.trials[task.number])
            threading.Thread(target=self._wait_for, args=(worker, task), daemon=True).start()

    def _wait_for(self, worker: Worker, task: TrialTask) -> None:
        try:
            outcome = worker.run(task, lambda progress: self._messages.put((task.number, progress)))
        except Exception as error:
            outcome = Outcome("failed", error=f"it could not be started: {error}")
        self._messages.put((task.number, outcome))

    def _receive(self, number: int, message: Progress | Outcome) -> None:
        if number not in self._busy:
            return
        if isinstance(message, Progress):
            self._view.stepped(number, message)
            return
        self._free.append(self._busy.pop(number))
        self._view.ended(self._queue.end(number, message))
        if self._fail_fast and message.status == "failed":
            self._stop()

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._busy = {n: worker for n, worker in self._busy.items() if worker.interrupt()}
