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
from expctl.sweeps.search import Search, medians
from expctl.sweeps.slots import Slot
from expctl.sweeps.space import grid
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.task import News, Task
from expctl.sweeps.trials import FINISHED, Trial
from expctl.sweeps.view import View

_POLL_SECONDS = 0.05


class Agenda:
    """Unfinished trials first, then new ones, and last another try at those that failed before."""

    def __init__(self, sweep: Sweep, folder: Path, trials: list[Trial]) -> None:
        self.trials = trials
        self._sweep = sweep
        self._folder = folder
        self._size = sweep.size
        self._begun_before = len(trials)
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
        is_new = not self._unfinished and len(self.trials) < self._size
        waiting = self._unfinished or self._failed
        if not (is_new or waiting):
            return None
        number = len(self.trials) if is_new else waiting[0].number
        seen = self.trials[: max(number - self._sweep.workers + 1, 0)] if self._learns else []
        if any(trial.status == "running" for trial in seen):
            return None
        if is_new:
            values = self._search.draw(number, seen) if self._search else self._grid[number]
            self.trials.append(Trial(number, values))
        else:
            waiting.popleft()
        self.update(number, {"status": "running", "error": None})
        return self._task(self.trials[number], seen)

    def update(self, number: int, news: News) -> Trial:
        trial = self.trials[number] = dataclasses.replace(self.trials[number], **news)
        record_trial(self._folder, trial)
        return trial

    def _task(self, trial: Trial, seen: Sequence[Trial]) -> Task:
        sweep = self._sweep
        return Task(
            number=trial.number,
            config=sweep.trial_config(trial.values),
            config_dir=sweep.config_dir,
            folder=str(self._folder / str(trial.number)),
            resumes=trial.number < self._begun_before,
            objective=sweep.objective,
            maximize=sweep.options.maximize,
            pruned_by=sweep.pruned_by,
            prune_after=sweep.options.prune_after,
            medians=medians(seen) if sweep.pruned_by else [],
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
