"""The sums and counts of averaged nodes, as a backend gives them for each minibatch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.evaluation.scores import Scores
from expctl.graph.graph import Graph


@dataclass(frozen=True)
class Totals:
    """The sums of some nodes, and their counts of samples."""

    graph: Graph
    names: Sequence[str]
    table: Array
    """[node, (sum, count)]."""

    @property
    def scores(self) -> Scores:
        rows = dict(zip(self.names, self.table.tolist(), strict=True))
        means = {name: total / count for name, (total, count) in rows.items() if count}
        return Scores(self.graph, means, {name: int(count) for name, (_, count) in rows.items()})

    @property
    def samples(self) -> int:
        return self.scores.samples

    @property
    def means(self) -> dict[str, float]:
        return self.scores.values


def added_up(start: Array, minibatches: Array) -> Array:
    """Running totals, strictly in order, so that how minibatches are grouped changes no bit."""
    with np.errstate(all="ignore"):
        return np.cumsum(np.concatenate([start[None], minibatches]), axis=0, dtype=np.float64)


@dataclass
class Spans:
    """Cuts minibatches into the spans that get a log line."""

    every: int
    first: int
    done: int = 0
    """The minibatches that earlier lines covered."""
    _pending: Array | float = 0.0

    def add(self, number: int, sums: Array) -> Iterator[tuple[int, int, Array]]:
        """Given the sums of the minibatches after `number`: each span's first, last and sums."""
        if not self.every and number >= self.first:
            return
        for last, row in enumerate(sums.astype(np.float64), number + 1):
            self._pending = pending = self._pending + row
            if last <= self.first or (self.every and last % self.every == 0):
                yield self.done + 1, last, pending
                self.done, self._pending = last, 0.0
