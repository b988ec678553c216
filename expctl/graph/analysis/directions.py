"""Whether a node's lower or higher values are the better ones, as far as the graph shows it.

Directions begin at ops that declare one, distances, the criterion and declared nodes, and pass
through each op that only rises or only falls with them. For that, every node has bounds: a product
rises with one factor only if the other cannot be negative.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops import elementwise as ops
from expctl.graph.options import NetworkOptions
from expctl.graph.traits import NOT_NEGATIVE, UNBOUNDED, Bounds
from expctl.metrics.base import Direction

_SIGNS: dict[Direction | None, int] = {"higher": 1, "lower": -1, None: 0}


@dataclass(frozen=True)
class _Facts:
    """What is known of one node."""

    bounds: Bounds = UNBOUNDED
    better: int = 0
    """1 if higher values are better, -1 if lower ones are, and 0 if that is unknown."""
    trained: bool = True
    """Whether it depends on a parameter."""
    is_difference: bool = False

    @property
    def sign(self) -> int:
        """1 if it is never negative, -1 if it is never positive, and else 0."""
        return 1 if self.bounds[0] >= 0 else -1 if self.bounds[1] <= 0 else 0


def directions(graph: Graph) -> dict[str, Direction]:
    """The direction of each named node that has one."""
    known = _all_facts(graph)
    signs = {name: known[name].better for name in graph.names}
    return {name: "higher" if sign > 0 else "lower" for name, sign in signs.items() if sign}


def node_bounds(graph: Graph) -> dict[str, Bounds]:
    """The least and the most that each node can be."""
    return {name: facts.bounds for name, facts in _all_facts(graph).items()}


def _all_facts(graph: Graph) -> dict[str, _Facts]:
    known: dict[str, _Facts] = {}
    with np.errstate(all="ignore"):
        for node in graph:
            # An input that is not known yet closes a loop.
            facts = _facts(node, [known.get(name, _Facts()) for name in node.inputs], graph)
            given = node.direction or ("lower" if node.name == graph.criterion else None)
            known[node.name] = replace(facts, better=_SIGNS[given]) if given else facts
    return known


def declared(graph: Graph, network: NetworkOptions) -> Graph:
    """The graph with the directions that `network.maximize` and `network.minimize` give."""
    given: dict[str, Direction] = dict.fromkeys(network.minimize, "lower")
    given |= dict.fromkeys(network.maximize, "higher")
    nodes = {n.name: replace(n, direction=given[n.name]) for n in graph if n.name in given}
    return replace(graph, nodes={**graph.nodes, **nodes})


def undirected(node: str) -> str:
    """What to say where the best value of a node of unknown direction is asked for."""
    return (
        f"it is not known whether a higher or a lower {node} is better; "
        f"add network.maximize=[{node}] or network.minimize=[{node}]"
    )


def _facts(node: Node, inputs: Sequence[_Facts], graph: Graph) -> _Facts:
    op = node.definition
    trained = node.is_parameter or (not node.is_precomputed and any(x.trained for x in inputs))
    if op.direction or op.metric:
        return _Facts(op.bounds, _SIGNS[op.direction], trained)
    if node.is_a(ops.equal, ops.not_equal):
        of_data = all(graph[name].axis for name in node.inputs)
        agrees = of_data and inputs[0].trained != inputs[1].trained
        return _Facts((0, 1), agrees * (1 if node.is_a(ops.equal) else -1), trained)
    if power := _magnitude_power(node, inputs, graph):
        x = inputs[0]
        sizes = np.abs(np.array(x.bounds, float)) ** power
        bounds = (float(sizes.min()) if x.sign else 0, float(sizes.max()))
        return _Facts(bounds, x.sign * x.better or -x.is_difference, trained)
    bounds, slopes = _course(node, inputs)
    # Beside what training changes, all else is as good as a constant.
    pulls = {
        slope * x.better
        for slope, x in zip(slopes, inputs, strict=True)
        if (x.trained if trained else x.better)
    }
    return _Facts(bounds, pulls.pop() if len(pulls) == 1 else 0, trained, _differs(node, inputs))


def _magnitude_power(node: Node, inputs: Sequence[_Facts], graph: Graph) -> float:
    """p, if the node is |x| ** p of its first input x; otherwise 0."""
    if node.is_a(ops.multiply):
        a, b = (graph[name] for name in node.inputs)
        alike = bool(a.inputs) and (a.op, a.inputs, a.attrs) == (b.op, b.inputs, b.attrs)
        return 2 * (a is b or alike)
    if node.is_a(ops.power):
        low, high = inputs[1].bounds
        return low if 0 < low == high and low % 2 == 0 else 0
    return {ops.abs: 1, ops.square: 2}.get(node.definition, 0)


def _differs(node: Node, inputs: Sequence[_Facts]) -> bool:
    """Whether the node is a difference, perhaps rearranged or scaled."""
    if node.is_a(ops.multiply, ops.divide):
        a, b = inputs
        scaled = node.is_a(ops.multiply) and b.is_difference and not a.trained
        return scaled or (a.is_difference and not b.trained)
    moved = node.definition.elements == "moved" or node.is_a(ops.negative)
    return node.is_a(ops.subtract) or (moved and all(x.is_difference for x in inputs))


def _course(node: Node, inputs: Sequence[_Facts]) -> tuple[Bounds, Sequence[int]]:
    """A node's bounds, and for each input 1 if it rises with it, -1 if it falls, and else 0."""
    op, rising = node.definition, [1] * len(inputs)
    ends = [np.array(x.bounds, float) for x in inputs]
    if node.is_constant and "pending" not in node.attrs:
        return _spanning(np.ravel(node.attrs["value"])), ()
    if op.rising:
        return _spanning(op.rising(*ends)), rising
    if op.elements == "summed":
        return {1: NOT_NEGATIVE, -1: (-math.inf, 0), 0: UNBOUNDED}[inputs[0].sign], rising
    if op.elements:
        return _spanning(np.concatenate(ends)), rising
    match op, inputs:
        case ops.less | ops.less_equal, _:
            return op.bounds, (-1, 1)
        case ops.greater | ops.greater_equal, _:
            return op.bounds, (1, -1)
        case ops.negative, _:
            return _spanning(-ends[0]), (-1,)
        case ops.subtract, _:
            return _spanning(ends[0] - ends[1][::-1]), (1, -1)
        case ops.multiply, (a, b):
            return _product(ends[0], ends[1]), (b.sign, a.sign)
        case ops.divide, (a, b) if b.sign:
            return _product(ends[0], b.sign / np.abs(ends[1])), (b.sign, -a.sign)
        case ops.reciprocal, (x,) if x.sign:
            return _spanning(x.sign / np.abs(ends[0])), (-1,)
        case ops.power, (base, exponent) if base.sign > 0:
            growth = (base.bounds[0] >= 1) - (base.bounds[1] <= 1)
            return _spanning(np.power.outer(*ends).ravel()), (exponent.sign, growth)
        case ops.where, _:
            return _spanning(np.concatenate(ends[1:])), (0, 1, 1)
    return op.bounds, [0] * len(inputs)


def _product(a: Any, b: Any) -> Bounds:
    """An infinite bound is never reached, so 0 times it is 0."""
    corners = np.outer(a, b).ravel()
    return _spanning(np.where(np.isnan(corners), 0, corners))


def _spanning(values: Iterable[float]) -> Bounds:
    array = np.asarray(values, float)
    return UNBOUNDED if np.isnan(array).any() else (float(array.min()), float(array.max()))
