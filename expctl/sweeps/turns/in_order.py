"""Each trial once, to its end or until it falls behind the median."""

import itertools
import statistics
from collections import deque
from collections.abc import Sequence

from expctl.sweeps.journal import Journal, Turn
from expctl.sweeps.search import Search
from expctl.sweeps.sweep import FOLD, Sweep
from expctl.sweeps.trials import ENDED, Trial

_FEWEST_TO_COMPARE = 3


class InOrder:
    """Gives turns to unfinished trials, then to new ones, then to those that failed before."""

    def __init__(self, sweep: Sweep, journal: Journal) -> None:
        self._sweep = sweep
        self._journal = journal
        self._trials = trials = journal.explored
        self._size = sweep.size
        self._first_of = {trial.group: n for n, trial in reversed(list(enumerate(trials)))}
        """The first seed of each combination of values. It alone can be pruned, for them all."""
        self._failed = deque(n for n, trial in enumerate(trials) if trial.status == "failed")
        self._unfinished = deque(n for n, trial in enumerate(trials) if trial.status not in ENDED)
        self._search = Search(sweep) if sweep.is_search else None
        self._grid = [] if sweep.is_search else sweep.grid()
        self._learns = sweep.options.method == "tpe" or sweep.options.prune

    def next(self) -> Turn | None:
        """The next turn, unless there is none or it must wait for earlier trials."""
        while (place := self._next_place()) is not None:
            seen = self._trials[: max(place - self._sweep.workers + 1, 0)] if self._learns else []
            if any(trial.status == "running" for trial in seen):
                return None
            if place == len(self._trials):
                search = self._search
                values = search.draw(place, seen, self._trials) if search else self._grid[place]
                self._first_of.setdefault(self._journal.add(values).group, place)
            else:
                (self._unfinished or self._failed).popleft()
            first = self._first_of[(trial := self._trials[place]).group]
            if first >= len(seen) or seen[first].status != "pruned":
                alike = [t for t in seen if t.values.get(FOLD) == trial.values.get(FOLD)]
                may_be_pruned = self._sweep.pruned_by and first == place
                return Turn(trial.number, _medians(alike) if may_be_pruned else [])
            self._journal.prune(trial, f"with trial {seen[first].number}, its first seed")
        return None

    def _next_place(self) -> int | None:
        if not self._unfinished and len(self._trials) < self._size:
            return len(self._trials)
        waiting = self._unfinished or self._failed
        return waiting[0] if waiting else None


def _medians(earlier: Sequence[Trial]) -> list[float]:
    """For each epoch that enough completed trials reached, the median of their best so far."""
    curves = [trial.curve for trial in earlier if trial.status == "completed"]
    epochs = ([v for v in values if v is not None] for values in itertools.zip_longest(*curves))
    return [statistics.median(values) for values in epochs if len(values) >= _FEWEST_TO_COMPARE]
