"""Low-rank adaptation: a weight W is read as W + scale · W_A @ W_B, until the three are merged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.graph.initializers import Initializer
from expctl.graph.node import Node
from expctl.graph.ops.contraction import low_rank_product, low_rank_sum
from expctl.graph.ops.leaves import parameter
from expctl.graph.ops.shapes import matmul


def adapters(graph: Graph) -> list[Node]:
    """The nodes that stand for a weight with its term. Their inputs are W, W_A and W_B."""
    return [node for node in graph if node.is_a(low_rank_sum)]


def factors(graph: Graph) -> set[str]:
    return {name for node in adapters(graph) for name in node.inputs[1:]}


def adapted(graph: Graph, weights: Sequence[Node], rank: int, alpha: float) -> list[Node]:
    """The graph's nodes, with a term for each of these matrices or kernels that begins at 0."""
    sums = {weight.name: f"{weight.name}~lora" for weight in weights}
    nodes = [_reading(node, sums) for node in graph]
    for weight in weights:
        a, b = f"{weight.name}_A", f"{weight.name}_B"
        if taken := next((name for name in (a, b) if name in graph), None):
            raise ExpctlError(f"{weight.name} cannot get a term, since there is a node {taken}")
        nodes += _factors(weight, a, b, rank)
        scale = {"scale": alpha / rank}
        nodes.append(Node(sums[weight.name], low_rank_sum.name, (weight.name, a, b), scale))
    return nodes


def _factors(weight: Node, a: str, b: str, rank: int) -> Iterator[Node]:
    """W_A is uniform within ±1/√inputs, as in the reference code of Hu et al. (2021)."""
    *inputs, outputs = weight.shape or (0, 0)
    for name, shape, initial in (
        (a, (*inputs, rank), Initializer("xavier", sqrt(1 / 3))),
        (b, (rank, outputs), Initializer("zeros")),
    ):
        sized = {"shape": shape} if weight.shape else {"pending": True}
        attrs = {**sized, "learning_rate_multiplier": 1.0}
        yield Node(name, parameter.name, (), attrs, initial=initial)


def merged(graph: Graph, tensors: Mapping[str, Array]) -> tuple[list[Node], dict[str, Array]]:
    """The nodes without the terms, and the values with them added. An outline has no values."""
    if not (sums := adapters(graph)):
        raise ExpctlError("the model has no low-rank terms; the step lora adds them")
    values, weights = dict(tensors), {node.name: node.inputs[0] for node in sums}
    for node in (node for node in sums if values.keys() >= set(node.inputs)):
        weight, a, b = (values[name] for name in node.inputs)
        term = node.attrs["scale"] * (a.astype(np.float64) @ b)
        values[node.inputs[0]] = (weight + term).astype(weight.dtype)
    gone = weights.keys() | factors(graph)
    return [_reading(node, weights) for node in graph if node.name not in gone], values


def thin_products(nodes: Mapping[str, Node]) -> Iterator[Node]:
    """The nodes, with x @ (W + W_A @ W_B) as x @ W + (x @ W_A) @ W_B.

    So training computes neither a sum nor a gradient of the size of W.
    """
    for node in nodes.values():
        if node.is_a(matmul) and (weight := nodes[node.inputs[1]]).is_a(low_rank_sum):
            inputs = (node.inputs[0], *weight.inputs)
            node = replace(node, op=low_rank_product.name, inputs=inputs, attrs=weight.attrs)
        yield node


def _reading(node: Node, names: Mapping[str, str]) -> Node:
    """The node with other inputs. Its displayed expression stays."""
    return replace(node, inputs=tuple(names.get(name, name) for name in node.inputs))
