"""Which of a model's learned labels name the elements of a node."""

from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.shapes import matmul


def labels_of(model: Model, name: str) -> tuple[str, ...] | None:
    """The labels of a stream, of what a criterion compares with one, or of a function of either.

    A hidden layer that only happens to be as wide as a stream has none.
    """
    graph = model.graph
    size = graph[name].size
    named = {
        stream: labels
        for stream, found in model.streams.items()
        if (labels := found.labels) and len(labels) == size
    }

    def alike(node: Node) -> list[str]:
        """The inputs whose elements stand for the same things as one another's."""
        if node.is_a(matmul):
            return []
        return [other for other in node.inputs if graph[other].size == size and graph[other].axis]

    def spread(forward: bool) -> None:
        for node in graph if forward else reversed(list(graph)):
            group = alike(node) + ([node.name] if node.size == size else [])
            if known := next((named[member] for member in group if member in named), None):
                named.update({member: known for member in group if member not in named})

    for forward in (True, False, True):
        spread(forward)
    return named.get(name)
