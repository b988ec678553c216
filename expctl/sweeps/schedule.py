"""Which trial runs next, and the loop that keeps every slot busy."""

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
from expctl.sweeps.results.view import View
from expctl.sweeps.search import Search, medians
from expctl.sweeps.space import grid
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import FINISHED, Trial, run_stamp
from expctl.sweeps.workers.slots import Slot
from expctl.sweeps.workers.task import News, Task

_POLL_SECONDS = 0.05


class Agenda:
    """Unfinished trials first, then new ones, and last another try at those that failed before."""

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

    def next(self) -> Task | None:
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
                return self._task(self.update(number, {"status": "running", "error": None}), seen)
            self.update(
                number, {"status": "pruned", "error": f"with trial {first}, its first seed"}
            )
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

    def update(self, number: int, news: News) -> Trial:
        trial = dataclasses.replace(self.trials[number], **news)
        if trial.status in FINISHED and (error := self._inputs.mismatch(trial)):
            self.halted = True
            trial = dataclasses.replace(
                trial, status="failed", error=error, objective=None, scores={}
            )
        self.trials[number] = trial
        record_trial(self._folder, trial)
        return trial

    def _task(self, trial: Trial, seen: Sequence[Trial]) -> Task:
        sweep, folder = self._sweep, self._folder / str(trial.number)
        may_be_pruned = sweep.pruned_by and self._first_of[trial.group] == trial.number
        return Task(
            number=trial.number,
            config=sweep.trial_config(trial.values, folder),
            config_dir=sweep.config_dir,
            folder=str(folder),
            leftover=trial.leftover,
            objective=sweep.objective,
            maximize=sweep.maximize,
            pruned_by=sweep.pruned_by,
            prune_after=sweep.options.prune_after,
            medians=medians(seen) if may_be_pruned else [],
        )


class Dispatcher:
    """Runs the agenda's trials. A thread for each waits on its slot; all else is done here."""

    def __init__(self, agenda: Agenda, slots: Sequence[Slot], view: View, fail_fast: bool) -> None:
        self._agenda = agenda
        self._free = list(reversed(slots))
        self._busy: dict[int, Slot] = {}
        self._view = view
        self._fail_fast = fail_fast
        self._stopping = False
        self._news: queue.SimpleQueue[tuple[int, News]] = queue.SimpleQueue()

    def run(self) -> None:
        """A signal lets trials write their checkpoints, and is then raised as `Interrupted`."""
        with stop_signals(wait=True) as signal:
            self._start_trials()
            while self._busy:
                with suppress(queue.Empty):
                    self._hear(*self._news.get(timeout=_POLL_SECONDS))
                if signal.number:
                    self._stop()
                self._start_trials()
        if signal.number:
            raise Interrupted(signal.number)

    def _start_trials(self) -> None:
        while self._free and not self._stopping and (task := self._agenda.next()):
            slot = self._busy[task.number] = self._free.pop()
            self._view.began(self._agenda.trials[task.number])
            threading.Thread(target=self._attend, args=(slot, task), daemon=True).start()

    def _attend(self, slot: Slot, task: Task) -> None:
        try:
            ending = slot.run(task, lambda news: self._news.put((task.number, news)))
        except Exception as error:
            ending = {"status": "failed", "error": f"it could not be started: {error}"}
        self._news.put((task.number, ending))

    def _hear(self, number: int, news: News) -> None:
        if number not in self._busy:
            return
        if "progress" in news:
            self._view.stepped(number, *news["progress"])
            return
        self._free.append(self._busy.pop(number))
        if self._stopping and news["status"] == "failed" and "killed by" in news["error"]:
            news = {"status": "interrupted"}  # before it had begun to train
        self._view.ended(self._agenda.update(number, news))
        if self._fail_fast and news["status"] == "failed":
            self._stop()

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._busy = {number: slot for number, slot in self._busy.items() if slot.interrupt()}
