"""Where a prediction is given another value, the scores that it came from follow suit."""

from collections.abc import Collection

from expctl.graph.analysis.dependence import learned
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops import axes, elementwise, shapes

_SMALLEST = 1e-37
_BELOW_ONE = 1 - 2**-24
"""The largest float32 below 1."""

_OPPOSITES = {
    elementwise.add: "subtract",
    elementwise.subtract: "add",
    elementwise.multiply: "divide",
    elementwise.divide: "multiply",
}
_RESHAPING = (shapes.reshape, shapes.flatten, shapes.squeeze, shapes.expand_dims)


def undone(graph: Graph, name: str, kept: Collection[str] = ()) -> dict[str, Node]:
    """New definitions, in terms of a node, of the learned nodes that lead to it one to one.

    After `p: softmax(z)`, z becomes log(p). The nodes in `kept` stay, as do all before them.
    """
    changing, node = learned(graph), graph[name]
    found: dict[str, Node] = {}
    while len(sources := [x for x in node.inputs if x in changing]) == 1:
        source = graph[sources[0]]
        if source.name in kept or (source.size, source.axis) != (node.size, node.axis):
            break
        if not (parts := _inverse(graph, node, source)):
            break
        found |= {part.name: part for part in parts}
        node = source
    return found


def _inverse(graph: Graph, node: Node, source: Node) -> list[Node]:
    """The nodes that give `source` from `node`, of which the last has its name. None may."""
    parts: list[Node] = []

    def made(op: str, *inputs: str, **attrs: object) -> str:
        parts.append(Node(f"{source.name}~undone{len(parts)}", op, inputs, attrs))
        return parts[-1].name

    def log(x: str) -> str:
        return made("log", made("maximum", x, made("constant", value=_SMALLEST)))

    if node.is_a(elementwise.identity, axes.log_softmax, *_RESHAPING):
        value = node.name
    elif node.is_a(axes.softmax, elementwise.exp):
        value = log(node.name)
    elif node.is_a(elementwise.sigmoid):
        unsaturated = made("minimum", node.name, made("constant", value=_BELOW_ONE))
        other = made("subtract", made("constant", value=1), unsaturated)
        value = made("subtract", log(node.name), log(other))
    elif opposite := _OPPOSITES.get(node.definition):
        other = node.inputs[1 - node.inputs.index(source.name)]
        commutes = node.is_a(elementwise.add, elementwise.multiply)
        if graph[other].axis or not (commutes or other == node.inputs[1]):
            return []
        value = made(opposite, node.name, other)
    else:
        return []
    return [*parts, Node(source.name, "reshape", (value,), {"shape": source.shape})]
