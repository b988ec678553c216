"""Which streams a network predicts, and which it predicts from."""

from expctl.core.streams import Role
from expctl.graph.analysis.dependence import downstream, learned
from expctl.graph.graph import Graph
from expctl.graph.node import Node


def stream_roles(graph: Graph) -> dict[str, Role]:
    """A stream is a target if a score uses it as it is, without weighing it by a parameter first.

    One that the outputs need as well, as in an autoencoder or a skip connection, is a target
    only if it meets the rest of the network within a score's own expression.
    """
    weighed = learned(graph)
    fed = downstream(graph, {node.name for node in graph if node.is_input})
    predicting = {node.name for node in graph.needed(n for n in graph.outputs if n in weighed)}
    bare: set[str] = set()
    seen: set[str] = set()
    pending = [name for name in graph.reported if name in graph]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        node = graph[name]
        if name not in weighed:
            bare.add(name)
        elif name not in predicting:
            pending += _compared(node, weighed, fed)
    inputs, targets = (node.name for node in graph if node.is_input), graph.inputs(bare)
    return {name: "target" if name in targets else "input" for name in inputs}


def _compared(node: Node, weighed: set[str], fed: set[str]) -> list[str]:
    """A node's inputs, if one of them is a prediction. Otherwise it weighs its streams."""
    return list(node.inputs) if any(x in weighed and x in fed for x in node.inputs) else []
