"""A graph as it runs one token at a time, while the stream that it predicts is being produced.

A step has two parts. The early one gives the scores. The late one needs the token that is then
chosen, and reaches later scores only through a delay, as in `past_value(embedding(target, 8))`.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

from expctl.core.errors import Refusal
from expctl.graph.analysis.comparisons import Comparison, comparisons
from expctl.graph.analysis.dependence import downstream
from expctl.graph.decomposition import decomposed
from expctl.graph.graph import Graph
from expctl.graph.loops import node_stages
from expctl.graph.node import Node
from expctl.graph.ops import elementwise, sequences, shapes
from expctl.graph.ops.attention import attend
from expctl.graph.ops.criteria import ctc
from expctl.graph.ops.stateful import batch_normalize


def predicted_tokens(graph: Graph) -> Comparison:
    """Where the criterion holds scores against a sequence of tokens. Raises `Refusal`."""
    found = {
        (each.target.name, each.scores.name): each
        for each in comparisons(graph)
        if each.node.definition.classifies or each.node.is_a(ctc)
        if each.target.is_input and each.target.is_sequence
    }
    if len(found) > 1:
        listed = " and ".join(sorted(each.node.label for each in found.values()))
        message = f"{listed} all predict tokens; for generate, make one of them the criterion"
        raise Refusal.of("network.criterion", message)
    if not found:
        given = graph[graph.criterion].source if graph.criterion else None
        raise Refusal.of(
            "network.criterion",
            "generate needs a cross_entropy_with_softmax or ctc whose labels are a sequence stream"
            + (f", not {given:.200}" if given else ""),
        )
    (only,) = found.values()
    if len(shape := only.scores.shape or ()) > 1 and only.scores.size != shape[-1]:
        message = f"{only.scores.label} is {list(shape)}, but generate chooses one token a step"
        raise Refusal.of("network.criterion", message)
    return only


@dataclass(frozen=True)
class Stepping:
    """Which nodes are computed once, and which in each part of a step."""

    graph: Graph
    """What the scores need outside training, with no composed op."""
    scores: str
    axis: str
    target: str
    """The stream that the scores predict."""
    leader: str | None
    """The stream that has each token one step later, if the scores read one."""
    stepped: frozenset[str]
    """The nodes that depend on the produced tokens. All others are computed once."""
    late: frozenset[str]
    """Those of them that depend on their own step's token."""

    @classmethod
    def of(cls, graph: Graph, leaders: Mapping[str, str]) -> "Stepping":
        """`leaders` has the `next_of` of streams. Raises `Refusal` for what cannot be stepped."""
        predicted = predicted_tokens(graph)
        target, scores = predicted.target, predicted.scores.name
        assert target.axis is not None
        leader, inputs = leaders.get(target.name), graph.inputs([scores])
        fed = [name for name in (leader, target.name) if name in inputs]
        beside = [name for name in inputs if name not in fed and graph[name].axis == target.axis]
        needed = (replace(n, inputs=()) if n.is_precomputed else n for n in graph.needed([scores]))
        nodes = decomposed(needed, training=False, is_native=lambda _op: False)
        for name, node in nodes.items():
            for at in node.definition.positions(node.definition.axis_input):
                if nodes[node.inputs[at]].axis == target.axis:
                    given = (*node.inputs[:at], (beside or fed)[0], *node.inputs[at + 1 :])
                    nodes[name] = replace(node, inputs=given)
        stages = node_stages({node.name: node for node in Graph(nodes).needed([scores])})
        plain = Graph({node.name: node for stage in stages for node in stage})
        stepped = downstream(plain, {name for name in fed if name in plain})
        late = stepped & {target.name}
        for node in plain:
            if not node.is_delay and late.intersection(value_inputs(node)):
                late.add(node.name)
        leader = leader if leader in fed else None
        stepping = cls(
            plain, scores, target.axis, target.name, leader, frozenset(stepped), frozenset(late)
        )
        for node, fault in stepping._faults():
            raise Refusal.of(f"network.nodes.{node.owner}", fault)
        return stepping

    @property
    def given(self) -> list[Node]:
        """The streams that come from the data."""
        return [node for node in self.graph if node.is_input and node.name not in self.stepped]

    @property
    def pace(self) -> str | None:
        """A given stream with a step for each token, as a tagger's words have."""
        return next((node.name for node in self.given if node.axis == self.axis), None)

    def part(self, *, late: bool) -> list[Node]:
        """What one part of a step computes, in order."""
        names = self.late if late else self.stepped - self.late
        return [node for node in self.graph if node.name in names and not node.is_input]

    def remembers(self, node: Node) -> bool:
        """Whether a stepped node needs earlier steps of what is produced."""
        if node.is_a(attend):
            return not self.stepped.isdisjoint(node.inputs[1:])
        return node.is_delay or node.is_a(sequences.sequence_windows)

    @cached_property
    def positions(self) -> int | None:
        """How many steps the graph's tables of positions have room for."""
        return min(_room(self.graph, self.stepped), default=None)

    def _faults(self) -> Iterator[tuple[Node, str]]:
        produced = self.leader or self.target
        for node in self.graph:
            op, name = node.definition, node.source or node.op
            if op.whole_minibatch and not node.is_a(batch_normalize):
                yield node, f"{name} looks at other records, so generate cannot use it"
            elif node.name in self.stepped and not self._can_step(node):
                yield node, f"{name} needs all of {produced}, which generate makes token by token"
        if self.scores in self.late:
            readers = (n for n in self.part(late=True) if self.target in value_inputs(n))
            cause = f"it reads {self.target} with no past_value on the way to the scores"
            blamed = next(readers, self.graph[self.scores])
            yield blamed, f"{cause}, so they see the label that they predict"

    def _can_step(self, node: Node) -> bool:
        op = node.definition
        if node.axis != self.axis or op.delay == "future" or node.is_a(sequences.is_last):
            return False
        if node.is_a(attend, sequences.sequence_windows):
            return op.causal(node.attrs) or not self.remembers(node)
        return node.is_a(sequences.past_value) or not (
            op.whole_sequence or op.whole_inputs or op.delay
        )


def value_inputs(node: Node) -> list[str]:
    """The inputs of which a node uses more than the axis."""
    idle = node.definition.positions(node.definition.axis_input)
    return [name for at, name in enumerate(node.inputs) if at not in idle]


def _room(graph: Graph, stepped: Collection[str]) -> Iterator[int]:
    """For each table that is looked up by the position plus a number, the steps that fit it."""
    shifts: dict[str, float] = {}
    for node in (node for node in graph if node.name in stepped and node.shape is not None):
        known = [shifts[name] for name in node.inputs if name in shifts]
        numbers = [graph[x].attrs["value"] for x in node.inputs if _is_number(graph[x])]
        if node.is_a(sequences.sequence_position):
            shifts[node.name] = 0
        elif known and node.is_a(elementwise.add) and numbers:
            shifts[node.name] = known[0] + numbers[0]
        elif known and len(node.inputs) == 1 and node.definition.elements == "moved":
            shifts[node.name] = known[0]
        elif known and node.is_a(shapes.one_hot):
            yield ceil(node.attrs["n"] - known[0])
        elif node.is_a(shapes.gather) and node.inputs[1] in shifts:
            yield ceil(graph[node.inputs[0]].known_shape[0] - shifts[node.inputs[1]])


def _is_number(node: Node) -> bool:
    return node.is_constant and node.shape == ()
