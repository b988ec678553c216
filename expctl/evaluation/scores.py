"""The scores of some nodes on a data set, and how the log words them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from expctl.evaluation.intervals import Estimate
from expctl.graph.graph import Graph
from expctl.graph.ops.criteria import CROSS_ENTROPIES


@dataclass(frozen=True)
class Scores:
    graph: Graph
    values: dict[str, float]
    """Of each node that had any sample."""
    counts: Mapping[str, int]
    """Each node's samples."""
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    """Where the data was resampled: of each score that is a number and can be."""

    @property
    def samples(self) -> int:
        """The criterion's count if it is among the nodes, else the first node's."""
        return self.counts.get(self.graph.criterion or "", next(iter(self.counts.values())))

    def items(self, *, perplexity: bool = False) -> str:
        """The scores in the words that CNTK's users parse."""
        parts = []
        for name, value in self.values.items():
            op = self.graph[name].op
            percent = op == "classification_error" and name.endswith("s")
            shown = f"{_number(100 * value, 2, 3)}%" if percent else _number(value, 0, 8)
            parts.append(f"{name} = {shown} * {self.counts[name]}")
            if perplexity and op in CROSS_ENTROPIES:
                each = value / self._places(name)
                parts.append(f"perplexity = {math.exp(each) if each < 700 else math.inf:.8f}")
        return "; ".join(parts)

    def _places(self, name: str) -> int:
        """Over how many choices of a class a cross-entropy is summed in each sample."""
        return math.prod(self.graph[self.graph[name].inputs[1]].known_shape[:-1])


def _number(value: float, width: int, digits: int) -> str:
    exponential = "e" in f"{value:.{digits}g}"
    return f"{value:{width}.{digits}{'e' if exponential else 'f'}}"
