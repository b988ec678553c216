"""The leaders again, with seeds that had no part in choosing them."""

from collections import deque

from expctl.sweeps.journal import Journal, Turn
from expctl.sweeps.results.ranking import confirmations
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import canonical


class Confirming:
    """Gives turns to the leaders' new seeds, once all other trials have ended."""

    def __init__(self, sweep: Sweep, journal: Journal) -> None:
        self._sweep = sweep
        self._journal = journal
        self._due: deque[int] | None = None

    def next(self) -> Turn | None:
        journal = self._journal
        if self._due is None and not journal.running:
            begun = {canonical(trial.values): trial for trial in journal.trials if trial.confirms}
            trials = [
                begun.get(canonical(values)) or journal.add(values, confirms=True)
                for values in confirmations(self._sweep, journal.explored)
            ]
            trials.sort(key=lambda trial: trial.status == "failed")
            self._due = deque(trial.number for trial in trials if trial.status != "completed")
        return Turn(self._due.popleft()) if self._due else None
