"""The log lines that CNTK's users parse."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.graph.ops.criteria import CROSS_ENTROPIES


def _number(value: float, width: int, digits: int) -> str:
    exponential = "e" in f"{value:.{digits}g}"
    return f"{value:{width}.{digits}{'e' if exponential else 'f'}}"


@dataclass(frozen=True)
class Totals:
    """The sums of some nodes, and their counts of samples."""

    graph: Graph
    names: Sequence[str]
    table: Array
    """[node, (sum, count)]."""

    @property
    def samples(self) -> int:
        """The criterion's count if it is among the nodes, else the first node's."""
        criterion = self.graph.criterion
        return int(self.table[self.names.index(criterion) if criterion in self.names else 0, 1])

    @property
    def means(self) -> dict[str, float]:
        rows = zip(self.names, self.table.tolist(), strict=True)
        return {name: total / count for name, (total, count) in rows if count}

    def items(self, *, perplexity: bool = False) -> str:
        counts, parts = dict(zip(self.names, self.table[:, 1], strict=True)), []
        for name, mean in self.means.items():
            op = self.graph[name].op
            percent = op == "classification_error" and name.endswith("s")
            value = f"{_number(100 * mean, 2, 3)}%" if percent else _number(mean, 0, 8)
            parts.append(f"{name} = {value} * {counts[name]:.0f}")
            if perplexity and op in CROSS_ENTROPIES:
                each = mean / self._places(name)
                parts.append(f"perplexity = {math.exp(each) if each < 700 else math.inf:.8f}")
        return "; ".join(parts)

    def _places(self, name: str) -> int:
        """Over how many choices of a class a cross-entropy is summed in each sample."""
        return math.prod(self.graph[self.graph[name].inputs[1]].known_shape[:-1])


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
