"""Which nodes depend on which."""

from expctl.graph.graph import Graph


def downstream(graph: Graph, names: set[str]) -> set[str]:
    """These nodes and all that depend on them, around loops too."""
    found, size = set(names), -1
    while size < len(found):
        size = len(found)
        for node in graph:
            if not node.is_precomputed and found.intersection(node.inputs):
                found.add(node.name)
    return found


def learned(graph: Graph) -> set[str]:
    """The nodes that depend on a parameter."""
    return downstream(graph, {node.name for node in graph.parameters})
