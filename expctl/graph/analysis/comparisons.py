"""Where a network's criterion holds what it predicts against the data."""

from collections.abc import Iterator
from dataclasses import dataclass

from expctl.graph.analysis.dependence import learned
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops import elementwise


@dataclass(frozen=True)
class Comparison:
    node: Node
    """A loss such as `squared_error`, or a plain difference."""
    target: Node
    scores: Node


def comparisons(graph: Graph) -> Iterator[Comparison]:
    """The outermost ones of the criterion. Of a symmetric op, the learned input is the scores."""
    changing, seen = learned(graph), set()
    pending = [graph.criterion] if graph.criterion else []
    while pending:
        node = graph[pending.pop()]
        if node.name in seen or node.is_precomputed:
            continue
        seen.add(node.name)
        if found := _comparison(graph, node, changing):
            yield found
        else:
            pending += node.inputs


def _comparison(graph: Graph, node: Node, changing: set[str]) -> Comparison | None:
    op = node.definition
    if len(node.inputs) < 2 or not (op.direction or node.is_a(elementwise.subtract)):
        return None
    target, scores = (graph[name] for name in node.inputs[:2])
    if target.name in changing and not op.classifies:
        target, scores = scores, target
    predicts = scores.name in changing or op.classifies
    if predicts and target.axis and target.name not in changing:
        return Comparison(node, target, scores)
    return None
