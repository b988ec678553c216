"""Whether a node's lower or higher values are the better ones, as far as the graph shows it.

Directions begin at built-in scores, distances, the criterion and declared nodes, and pass through
each op that only rises or only falls with them. For that, every node has bounds: a product rises
with one factor only if the other cannot be negative.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from expctl.graph.functions import find_op
from expctl.graph.graph import Graph
from expctl.graph.node import PRECOMPUTED, Direction, Node
from expctl.graph.options import NetworkOptions

Bounds = tuple[float, float]
_ANY: Bounds = (-math.inf, math.inf)
_POSITIVE: Bounds = (0, math.inf)

_SCORES: dict[str, tuple[Direction, Bounds]] = {
    "cross_entropy_with_softmax": ("lower", _POSITIVE),
    "class_based_cross_entropy": ("lower", _POSITIVE),
    "binary_cross_entropy": ("lower", _POSITIVE),
    "classification_error": ("lower", (0, 1)),
    "squared_error": ("lower", _POSITIVE),
    "ctc": ("lower", _POSITIVE),
    "edit_distance_error": ("lower", _POSITIVE),
    "cosine_similarity": ("higher", (-1, 1)),
}
"""All that the built-in criteria and metrics know of themselves."""

_RISING: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "log_add_exp": np.logaddexp,
    "clip": np.clip,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0),
}
"""The ops that rise with each of their inputs."""

_MOVING = (
    *("identity", "stop_gradient", "reshape", "flatten", "transpose", "squeeze", "expand_dims"),
    *("slice", "concat", "first", "last", "sequence_slice", "sequence_reverse"),
)
_AVERAGING = ("reduce_mean", "reduce_max", "reduce_min", "sequence_mean", "sequence_max", "mean")
_SUMMING = ("reduce_sum", "sequence_sum")
_COMPARING = {"less": -1, "less_equal": -1, "greater": 1, "greater_equal": 1}
_SIGNS: dict[Direction | None, int] = {"higher": 1, "lower": -1, None: 0}


@dataclass(frozen=True)
class _Facts:
    """What is known of one node."""

    bounds: Bounds = _ANY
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
    op = node.op
    trained = op == "parameter" or (op not in PRECOMPUTED and any(x.trained for x in inputs))
    if metric := find_op(op).metric:
        return _Facts(metric.bounds, _SIGNS[metric.direction], trained)
    if op in _SCORES:
        direction, bounds = _SCORES[op]
        return _Facts(bounds, _SIGNS[direction], trained)
    if op in ("equal", "not_equal"):
        of_data = all(graph[name].axis for name in node.inputs)
        agrees = of_data and inputs[0].trained != inputs[1].trained
        return _Facts((0, 1), agrees * (1 if op == "equal" else -1), trained)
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
    return _Facts(bounds, pulls.pop() if len(pulls) == 1 else 0, trained, _differs(op, inputs))


def _magnitude_power(node: Node, inputs: Sequence[_Facts], graph: Graph) -> float:
    """p, if the node is |x| ** p of its first input x; otherwise 0."""
    if node.op == "multiply":
        a, b = (graph[name] for name in node.inputs)
        alike = bool(a.inputs) and (a.op, a.inputs, a.attrs) == (b.op, b.inputs, b.attrs)
        return 2 * (a is b or alike)
    if node.op == "power":
        low, high = inputs[1].bounds
        return low if 0 < low == high and low % 2 == 0 else 0
    return {"abs": 1, "square": 2}.get(node.op, 0)


def _differs(op: str, inputs: Sequence[_Facts]) -> bool:
    """Whether the node is a difference, perhaps rearranged or scaled."""
    if op in ("multiply", "divide"):
        a, b = inputs
        scaled = op == "multiply" and b.is_difference and not a.trained
        return scaled or (a.is_difference and not b.trained)
    kept = op in (*_MOVING, "negative") and all(x.is_difference for x in inputs)
    return kept or op == "subtract"


def _course(node: Node, inputs: Sequence[_Facts]) -> tuple[Bounds, Sequence[int]]:
    """A node's bounds, and for each input 1 if it rises with it, -1 if it falls, and else 0."""
    op, rising = node.op, [1] * len(inputs)
    ends = [np.array(x.bounds, float) for x in inputs]
    if op == "constant" and "pending" not in node.attrs:
        return _spanning(np.ravel(node.attrs["value"])), ()
    if op in _RISING:
        floor = 0 if op in ("log", "sqrt") else -math.inf
        return _spanning(_RISING[op](*(np.maximum(end, floor) for end in ends))), rising
    if op in (*_MOVING, *_AVERAGING):
        return _spanning(np.concatenate(ends)), rising
    if op in _SUMMING:
        return {1: _POSITIVE, -1: (-math.inf, 0), 0: _ANY}[inputs[0].sign], rising
    if op in _COMPARING:
        return (0, 1), (_COMPARING[op], -_COMPARING[op])
    match op, inputs:
        case "negative", _:
            return _spanning(-ends[0]), (-1,)
        case "subtract", _:
            return _spanning(ends[0] - ends[1][::-1]), (1, -1)
        case "multiply", (a, b):
            return _product(ends[0], ends[1]), (b.sign, a.sign)
        case "divide", (a, b) if b.sign:
            return _product(ends[0], b.sign / np.abs(ends[1])), (b.sign, -a.sign)
        case "reciprocal", (x,) if x.sign:
            return _spanning(x.sign / np.abs(ends[0])), (-1,)
        case "power", (base, exponent) if base.sign > 0:
            growth = (base.bounds[0] >= 1) - (base.bounds[1] <= 1)
            return _spanning(np.power.outer(*ends).ravel()), (exponent.sign, growth)
        case "where", _:
            return _spanning(np.concatenate(ends[1:])), (0, 1, 1)
        case "softmax" | "hardmax" | "one_hot" | "inv_std" | "is_first" | "is_last", _:
            return _POSITIVE, [0] * len(inputs)
    return _ANY, [0] * len(inputs)


def _product(a: Any, b: Any) -> Bounds:
    """An infinite bound is never reached, so 0 times it is 0."""
    corners = np.outer(a, b).ravel()
    return _spanning(np.where(np.isnan(corners), 0, corners))


def _spanning(values: Iterable[float]) -> Bounds:
    array = np.asarray(values, float)
    return _ANY if np.isnan(array).any() else (float(array.min()), float(array.max()))
