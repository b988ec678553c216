"""A weight matrix as the product of two thinner ones."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops.shapes import gather, matmul


def factor_names(name: str) -> tuple[str, str]:
    return f"{name}_U", f"{name}_V"


def low_rank(matrix: Array, energy: float, align: int) -> tuple[Array, Array]:
    """U·√S and √S·Vᵀ, for the fewest singular values that sum to more than `energy` of them all.

    Their number is rounded up to a multiple of `align`, as far as the matrix allows.
    """
    u, singular, v = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
    sums = np.cumsum(singular)
    needed = int(np.searchsorted(sums, energy * sums[-1], side="right")) + 1
    rank = min(-(-needed // align) * align, len(singular))
    root = np.sqrt(singular[:rank])
    left, right = u[:, :rank] * root, root[:, None] * v[:rank]
    return left.astype(matrix.dtype), right.astype(matrix.dtype)


def factored(graph: Graph, ranks: Mapping[str, int | None]) -> Graph:
    """The graph with `x @ W` as `(x @ W_U) @ W_V`. A rank is None while it is not known.

    For any other use, W stays as the product of its factors.
    """
    nodes = [part for node in graph if node.name not in ranks for part in _through(node, ranks)]
    used = {name for node in nodes for name in node.inputs} | {*graph.outputs, *graph.reported}
    for name, rank in ranks.items():
        matrix, names = graph[name], factor_names(name)
        if taken := next((new for new in names if new in graph), None):
            raise ExpctlError(f"{name} cannot be factored, because there already is a node {taken}")
        rows, columns = matrix.shape or (None, None)
        for new, shape in zip(names, ((rows, rank), (rank, columns)), strict=True):
            sized = {"pending": True} if None in shape else {"shape": shape}
            nodes.append(Node(new, "parameter", (), {**matrix.attrs, **sized}))
        if name in used:
            nodes.append(Node(name, matmul.name, names, source=" @ ".join(names)))
    return graph.with_nodes(nodes)


def _through(node: Node, ranks: Mapping[str, object]) -> Iterator[Node]:
    """The node, as two thin steps if it multiplies by a factored matrix or looks its rows up."""
    if not node.is_a(matmul, gather) or not ranks.keys() & node.inputs:
        yield node
        return
    a, b = node.inputs
    thin = f"{node.name}~{b if b in ranks else a}"
    if node.is_a(matmul) and b in ranks:
        u, v = factor_names(b)
        first, second = (a, u), (thin, v)
    elif a in ranks:
        u, v = factor_names(a)
        first, second = ((v, b), (u, thin)) if node.is_a(matmul) else ((u, b), (thin, v))
    else:
        yield node
        return
    yield Node(thin, node.op, first)
    yield replace(node, op=matmul.name, inputs=second)
