"""A graph: nodes in dependency order, with their shapes and axes inferred and checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from expctl.core.streams import Stream
from expctl.graph.inference import infer
from expctl.graph.node import Node


@dataclass(frozen=True)
class Graph:
    """A network as a value. `Graph.of` makes one, and `with_nodes` a changed one."""

    nodes: Mapping[str, Node] = field(default_factory=dict)
    criterion: str | None = None
    metrics: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        nodes: Iterable[Node],
        criterion: str | None = None,
        metrics: Iterable[str] = (),
        outputs: Iterable[str] = (),
    ) -> "Graph":
        """Order and check nodes. Raises `Refusal`, with keys under `network`."""
        metrics, outputs = tuple(metrics), tuple(outputs)
        scalars = {"criterion": [criterion] if criterion else [], "metrics": metrics}
        return cls(infer(nodes, scalars, outputs), criterion, metrics, outputs)

    def with_nodes(self, nodes: Iterable[Node]) -> "Graph":
        return Graph.of(nodes, self.criterion, self.metrics, self.outputs)

    def __getitem__(self, name: str) -> Node:
        return self.nodes[name]

    def __contains__(self, name: object) -> bool:
        return name in self.nodes

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    @property
    def names(self) -> list[str]:
        """The names that users can give."""
        return [node.name for node in self if node.is_named]

    @property
    def reported(self) -> tuple[str, ...]:
        """The criterion, then the metrics."""
        return tuple(dict.fromkeys(filter(None, (self.criterion, *self.metrics))))

    @property
    def averaged(self) -> tuple[str, ...]:
        """The reported nodes that have a value for each sample, as a step needs."""
        return tuple(name for name in self.reported if not self.is_whole_set(name))

    def is_whole_set(self, name: str) -> bool:
        """Whether the node is a metric of a whole data set, such as `auc`."""
        return self[name].definition.metric is not None

    @property
    def stored(self) -> list[Node]:
        """The nodes whose values a model holds."""
        return [node for node in self if node.is_stored]

    @property
    def parameters(self) -> list[Node]:
        return [node for node in self if node.is_parameter]

    @property
    def precomputed(self) -> list[Node]:
        return [node for node in self if node.is_precomputed]

    def needed(self, roots: Iterable[str], *, precomputed: bool = True) -> list[Node]:
        """The roots and all that they depend on, in order.

        Unless `precomputed` is false, statistics are known and so need no inputs.
        """
        found, pending = set(), list(roots)
        while pending:
            node = self[pending.pop()]
            if node.name not in found:
                found.add(node.name)
                pending.extend(() if precomputed and node.is_precomputed else node.inputs)
        return [node for node in self if node.name in found]

    def inputs(self, roots: Iterable[str], *, precomputed: bool = True) -> list[str]:
        """The streams that the roots need."""
        needed = self.needed(roots, precomputed=precomputed)
        return [node.name for node in needed if node.is_input]

    def records_from(self, roots: Sequence[str]) -> list[str]:
        """The streams to read for the roots. Mere draws for each record go by the first one's."""
        drawn = any(self[name].axis for name in roots)
        return self.inputs(roots) or [node.name for node in self if drawn and node.is_input][:1]

    def reading(self, streams: Mapping[str, Stream]) -> "Graph":
        """The graph on these streams' sequence axes: any network also works step by step."""
        moved = [
            replace(self[name], attrs={**self[name].attrs, "axis": stream.axis})
            for name, stream in streams.items()
            if name in self and stream.axis not in (None, self[name].axis)
        ]
        if not moved:
            return self
        return self.with_nodes({**self.nodes, **{node.name: node for node in moved}}.values())
