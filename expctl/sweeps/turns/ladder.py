"""The rule of asynchronous successive halving (Li and others, 2020), free of all timing.

A rung judges its candidates in the order in which they were sent there, and not in the order in
which their scores come in. So the same ones climb, however many train at once.

The published rule sends on whoever is in the best third so far, which comes to about half of all.
Here a candidate also waits until fewer than a third have climbed, unless it leads its rung.
"""

import bisect
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

FACTOR = 3
"""Each rung is so many times the epochs of the one below, and one in so many climbs to it."""
FINALISTS = 2
"""So many of the highest candidates are trained to their end, even if no rung sent them on."""
_LATEST_FIRST_RUNG = 3

Loss = Callable[[int, int], float | None]
"""A candidate's score at a rung: lower is better, infinity has failed, and None is not known."""


def first_rung(max_epochs: int | None) -> int:
    """The default of `prune_after`. One epoch of a long training favours the highest rates.

    It is never more than a few, since early stopping may end a training long before `max_epochs`.
    """
    return min(max((max_epochs or 0) // FACTOR**2, 1), _LATEST_FIRST_RUNG)


def rung_epoch(prune_after: int, rung: int) -> int:
    """The epoch after which trials are compared at a rung, counted from 0."""
    return int(prune_after * FACTOR**rung)


def worth_pausing(epoch: int, max_epochs: int) -> bool:
    """Whether stopping a training here would save a third of it."""
    return 3 * epoch <= 2 * max_epochs


@dataclass
class _Rung:
    waiting: deque[int] = field(default_factory=deque)
    """The candidates that were sent here and are not judged yet."""
    judged: list[tuple[float, int]] = field(default_factory=list)
    """The others after their losses, best first."""
    climbed: set[int] = field(default_factory=set)


class Ladder:
    """Candidates, numbered from 0, on the rungs that their losses have earned them."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss
        self._rungs = [_Rung()]
        self._entered = 0

    def update(self, candidates: int) -> None:
        """Let so many have entered, and judge those whose turn it is and whose loss is known."""
        self._rungs[0].waiting.extend(range(self._entered, candidates))
        self._entered = max(candidates, self._entered)
        for height, rung in enumerate(self._rungs):  # The list grows as candidates climb.
            while rung.waiting and (loss := self._loss(rung.waiting[0], height)) is not None:
                self._judge(height, (loss, rung.waiting.popleft()))

    def _judge(self, height: int, newcomer: tuple[float, int]) -> None:
        """The best that has not climbed does so, if there is a place for it or it leads."""
        rung = self._rungs[height]
        bisect.insort(rung.judged, newcomer)
        loss, best = next(each for each in rung.judged if each[1] not in rung.climbed)
        places, leads = len(rung.judged) // FACTOR, best == rung.judged[0][1]
        if math.isfinite(loss) and places and (leads or len(rung.climbed) < places):
            rung.climbed.add(best)
            if height + 1 == len(self._rungs):
                self._rungs.append(_Rung())
            self._rungs[height + 1].waiting.append(best)

    def waiting(self) -> Iterator[tuple[int, int]]:
        """Each candidate that is yet to be judged, with its rung; the highest rungs first."""
        for height, rung in reversed(list(enumerate(self._rungs))):
            yield from ((candidate, height) for candidate in rung.waiting)

    @property
    def is_settled(self) -> bool:
        return not any(rung.waiting for rung in self._rungs)

    def order(self) -> list[int]:
        """The judged candidates, best first: by how high they came, and by their loss there."""
        standing = (candidate for rung in reversed(self._rungs) for _, candidate in rung.judged)
        return list(dict.fromkeys(standing))
