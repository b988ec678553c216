"""The loops of a graph: the one analysis that inference, training and export share.

A loop is a cycle through `past_value` or `future_value`. Its delays are its state, and all that is
not part of the cycle is computed before or after it, for every step at once.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from expctl.core.streams import Shape
from expctl.graph.node import Node
from expctl.graph.ordering import components, stages

Stage = Sequence[Node]
"""A single node, or all the nodes of a loop in the order of one step."""


@dataclass(frozen=True)
class Loop:
    nodes: Stage
    wanted: Collection[str] = ()
    """The names in the graph whose values are used outside their own stage."""

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(node.name for node in self.nodes)

    @cached_property
    def delays(self) -> list[Node]:
        """The state. A delay's inputs are the node that it keeps, and its initial value."""
        return [node for node in self.nodes if node.is_delay]

    @cached_property
    def body(self) -> list[Node]:
        """What one step computes from the delays and from the values that enter, in order."""
        return [node for node in self.nodes if not node.is_delay]

    @property
    def axis(self) -> str | None:
        return self.delays[0].axis

    @property
    def backwards(self) -> bool:
        """Whether the loop runs from each sequence's last step to its first."""
        return self.delays[0].definition.delay == "future"

    @property
    def stepped(self) -> list[str]:
        """The names from outside of which each step reads only its own value."""
        read = (name for node in self.body for name in _stepped_inputs(node))
        return [name for name in dict.fromkeys(read) if name not in self.names]

    @property
    def results(self) -> list[Node]:
        """The nodes whose values are needed after the loop."""
        return [node for node in self.nodes if node.name in self.wanted]

    def faults(self) -> Iterator[tuple[Node, str]]:
        """The reasons why the loop cannot run step by step, each with the node to blame."""
        nodes = {node.name: node for node in self.nodes}
        for group in components({node.name: _inputs_now(node) for node in self.nodes}):
            if len(group) > 1 or group[0] in _inputs_now(nodes[group[0]]):
                members = ", ".join(dict.fromkeys(nodes[name].owner for name in group))
                message = f"the cycle through {members} needs a past_value or future_value"
                yield nodes[group[0]], message
        if len({node.definition.delay for node in self.delays}) > 1:
            yield self.nodes[-1], "one loop cannot go through both past_value and future_value"
        for node in self.nodes:
            op = node.definition
            early = range(1, len(node.inputs)) if op.delay else op.positions(*op.whole_inputs)
            if not op.stepwise or any(node.inputs[at] in nodes for at in early):
                message = "needs all steps at once, so it cannot be inside the loop that makes them"
                yield node, f"{node.source or node.op} {message}"


def node_stages(nodes: Mapping[str, Node]) -> list[list[Node]]:
    """Single nodes and whole loops, in an order in which they can be computed."""
    needs = {name: node.inputs for name, node in nodes.items()}
    now = {name: _inputs_now(node) for name, node in nodes.items()}
    return [[nodes[name] for name in stage] for stage in stages(needs, now)]


def is_loop(stage: Stage) -> bool:
    return len(stage) > 1 or stage[0].name in stage[0].inputs


def nodes_and_loops(ordered: Sequence[Stage], roots: Collection[str]) -> list[Node | Loop]:
    """Each stage as what a backend computes at once, where the roots' values are asked for."""
    stage_of = {node.name: number for number, stage in enumerate(ordered) for node in stage}
    uses = ((x, number) for number, stage in enumerate(ordered) for n in stage for x in n.inputs)
    wanted = {*roots, *(name for name, number in uses if stage_of[name] != number)}
    return [Loop(stage, wanted) if is_loop(stage) else stage[0] for stage in ordered]


def _stepped_inputs(node: Node) -> list[str]:
    """The inputs that a node reads one step at a time, unlike the keys that attention sees."""
    op = node.definition
    whole = op.positions(*op.whole_inputs)
    return [name for at, name in enumerate(node.inputs) if at not in whole]


def state_shape(delay: Node) -> Shape:
    """A delay of one step has its value as its state. A longer one has them all, oldest first."""
    steps = delay.attrs["steps"]
    return delay.known_shape if steps == 1 else (steps, *delay.known_shape)


def _inputs_now(node: Node) -> tuple[str, ...]:
    """The inputs that must be computed before the node, within a step."""
    return node.inputs[1:] if node.is_delay else node.inputs
