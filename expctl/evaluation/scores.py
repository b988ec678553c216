"""The scores of some nodes on a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from expctl.evaluation.intervals import Estimate
from expctl.graph.graph import Graph


@dataclass(frozen=True)
class Scores:
    graph: Graph
    values: dict[str, float]
    """The score of each node that had any sample."""
    counts: Mapping[str, int]
    """Each node's samples."""
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    """Where the data was resampled: of each score that is a number and can be."""
    baseline: Mapping[str, float] = field(default_factory=dict)
    """For each node that had a twin, the twin's score, if it is a number."""

    @property
    def samples(self) -> int:
        """The criterion's count if it is among the nodes, else the first node's."""
        return self.counts.get(self.graph.criterion or "", next(iter(self.counts.values())))
