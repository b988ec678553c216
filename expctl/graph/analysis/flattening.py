"""A `dense` that was probably meant to work on each token."""

from collections.abc import Iterator

from expctl.core.errors import Problem
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops.shapes import flatten, matmul


def flattened_tokens(graph: Graph) -> Iterator[Problem]:
    """Each layer that flattens tokens unasked, and whose result is broadcast back over them."""
    origins: dict[str, dict[str, Node]] = {}
    """For each vector, the tokens that were flattened on the way to it, by the layer's weights."""
    told = set()
    for node in graph.needed(graph.reported):
        inputs = [graph[name] for name in node.inputs]
        found = {key: x for name in node.inputs for key, x in origins.get(name, {}).items()}
        if node.is_a(matmul) and inputs[0].is_a(flatten) and not inputs[0].source:
            found[inputs[1].name] = graph[inputs[0].inputs[0]]
        if node.shape is not None and len(node.shape) == 1:
            origins[node.name] = found
        elif node.shape and node.definition.broadcasts:
            for weights, tokens in found.items():
                leading, layer = (tokens.shape or ())[:-1], weights.rpartition(".")[0]
                if leading == node.shape[:-1] and max(leading) > 1 and tokens.name not in told:
                    told.add(tokens.name)
                    yield Problem(
                        f"network.nodes.{graph[weights].owner.partition('.')[0]}",
                        f"the dense in {layer} flattens {list(tokens.known_shape)} into one "
                        f"vector, which {node.owner} broadcasts back, so every token gets the "
                        "same; linear works on each token, and dense(flatten(x), ...) says that "
                        "this is meant",
                    )
