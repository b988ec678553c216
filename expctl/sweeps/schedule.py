"""Which trial runs next, and the loop that keeps every worker busy."""

import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from expctl.core.errors import Refusal
from expctl.core.signals import Interrupted, stop_signals
from expctl.sweeps.journal import Journal, Turn
from expctl.sweeps.results.view import SweepView
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Outcome, Trial
from expctl.sweeps.turns.confirming import Confirming
from expctl.sweeps.turns.halving import Halving
from expctl.sweeps.turns.in_order import InOrder
from expctl.sweeps.workers.base import Progress, TrialTask, Worker

_POLL_SECONDS = 0.05


class TrialQueue:
    """Hands out a sweep's trials: those of its grid or search, and then those that confirm."""

    def __init__(self, sweep: Sweep, folder: Path, trials: list[Trial]) -> None:
        self.trials = trials
        self._sweep = sweep
        self._folder = folder
        self._journal = Journal(sweep, folder, trials)
        self._exploring = (Halving if sweep.halves else InOrder)(sweep, self._journal)
        self._confirming = Confirming(sweep, self._journal)

    def next(self) -> Turn | None:
        """Begin the next turn, unless there is none or it must wait for earlier ones."""
        if self._journal.halted or not (turn := self._exploring.next() or self._confirming.next()):
            return None
        self._journal.begin(turn.number)
        return turn

    def task(self, turn: Turn) -> TrialTask:
        """Raises `Refusal` for values that make no config, which a sampled check may miss."""
        sweep, folder = self._sweep, self._folder / str(turn.number)
        trial = self.trials[turn.number]
        return TrialTask(
            number=trial.number,
            config=sweep.trial_config(trial.values, folder),
            config_dir=sweep.config_dir,
            folder=str(folder),
            leftover=trial.leftover,
            objective=sweep.objective,
            maximize=sweep.maximize,
            pruned_by=sweep.pruned_by,
            prune_after=sweep.prune_after,
            medians=turn.medians,
            halves=sweep.halves,
            pause_at=turn.pause_at,
        )

    def end(self, number: int, outcome: Outcome) -> Trial:
        return self._journal.end(number, outcome)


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
        while self._free and not self._stopping and (turn := self._queue.next()):
            worker = self._busy[turn.number] = self._free.pop()
            self._view.began(self._queue.trials[turn.number])
            try:
                task = self._queue.task(turn)
            except Refusal as refusal:
                self._messages.put((turn.number, Outcome("failed", error=str(refusal))))
                continue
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
