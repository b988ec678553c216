"""Trials that pause at each rung of a ladder, and go on only if they climb."""

import math
from collections.abc import Iterable, Iterator

from expctl.sweeps.journal import Journal, Turn
from expctl.sweeps.search import Search
from expctl.sweeps.sweep import LEADERS, Sweep
from expctl.sweeps.trials import ENDED, Trial
from expctl.sweeps.turns.ladder import FINALISTS, Ladder, rung_epoch


class Halving:
    """Gives turns to trials that have climbed, then to new ones, then to the finalists.

    A candidate is one combination of values, with all its seeds and folds in a row. The ladder
    follows from the journal alone, so a sweep that resumes builds it again.
    """

    def __init__(self, sweep: Sweep, journal: Journal) -> None:
        self._sweep = sweep
        self._journal = journal
        self._trials = journal.explored
        self._size, self._each = sweep.size, sweep.seeds
        self._search = Search(sweep) if sweep.is_search else None
        self._grid = [] if sweep.is_search else sweep.grid()
        self._failed = [trial for trial in self._trials if trial.status == "failed"]
        self._ladder = Ladder(self._loss)
        self._known = Ladder(self._loss)
        """The ladder of only those candidates that TPE's next draw may learn from."""
        self._given: set[tuple[int, int | None]] = set()

    def next(self) -> Turn | None:
        """The next turn, unless there is none or it must wait for running trials."""
        while True:
            self._ladder.update(len(self._trials) // self._each)
            if turn := self._first_new(self._climbing()):
                return turn
            if len(self._trials) < self._size or len(self._trials) % self._each:
                if not self._add():
                    return None
            elif not self._ladder.is_settled:
                return None
            elif (turn := self._first_new(self._finishing())) or self._journal.running:
                return turn
            elif self._failed:
                self._try_again()
            else:
                self._prune_the_rest()
                return None

    def _members(self, candidate: int) -> list[Trial]:
        return self._trials[candidate * self._each : (candidate + 1) * self._each]

    def _loss(self, candidate: int, rung: int) -> float | None:
        losses = [self._loss_of(trial, rung) for trial in self._members(candidate)]
        return None if None in losses else math.fsum(filter(None, losses)) / len(losses)

    def _loss_of(self, trial: Trial, rung: int) -> float | None:
        """A trial that ended below a rung stands there with its last score."""
        if rung >= len(trial.rungs) and trial.status != "completed":
            return math.inf if trial.status == "failed" else None
        score = trial.rungs[min(rung, len(trial.rungs) - 1)] if trial.rungs else None
        return math.inf if score is None else -score if self._sweep.maximize else score

    def _climbing(self) -> Iterator[Turn]:
        for candidate, rung in self._ladder.waiting():
            epoch = rung_epoch(self._sweep.prune_after, rung)
            for trial in self._members(candidate):
                if self._loss_of(trial, rung) is None:
                    yield Turn(trial.number, pause_at=epoch)

    def _finalists(self) -> list[Trial]:
        candidates = map(self._members, self._ladder.order())
        sound = [trials for trials in candidates if all(t.status != "failed" for t in trials)]
        count = LEADERS if self._sweep.options.confirm else FINALISTS
        return [trial for trials in sound[:count] for trial in trials]

    def _finishing(self) -> Iterator[Turn]:
        return (Turn(t.number) for t in self._finalists() if t.status != "completed")

    def _first_new(self, turns: Iterable[Turn]) -> Turn | None:
        """A turn is given once: a trial that is running, or was interrupted, gets no other."""
        for turn in turns:
            if (mark := (turn.number, turn.pause_at)) not in self._given:
                self._given.add(mark)
                return turn
        return None

    def _add(self) -> bool:
        """Add a trial. False if its draw must wait for the scores that it learns from."""
        place, sweep, search = len(self._trials), self._sweep, self._search
        if search and sweep.options.method == "tpe" and not place % self._each:
            self._known.update(max(place - sweep.workers + 1, 0) // self._each)
            if not self._known.is_settled:
                return False
            search.learn_order([self._members(each)[0] for each in self._known.order()])
        self._journal.add(search.draw(place, (), self._trials) if search else self._grid[place])
        return True

    def _try_again(self) -> None:
        """Forget the failures from before the sweep resumed, and all that followed from them."""
        while self._failed:
            self._failed.pop().status = "waiting"
        self._ladder = Ladder(self._loss)
        self._given.clear()

    def _prune_the_rest(self) -> None:
        if any(trial.status != "completed" for trial in self._finalists()):
            return
        for trial in self._trials:
            if trial.status not in ENDED:
                epoch = rung_epoch(self._sweep.prune_after, max(len(trial.rungs) - 1, 0))
                self._journal.prune(trial, f"not among the best third after epoch {epoch}")
