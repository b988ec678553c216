"""From a model of dense sigmoid layers to a DBN."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from expctl.actions.dbn.file import LINEAR_LAYER, OUTPUT_LAYER, Dbn, Layer
from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Shape
from expctl.graph.functions import Op
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops import stateful
from expctl.graph.ops.criteria import classification_error
from expctl.graph.ops.elementwise import add, identity, multiply, sigmoid, stop_gradient, subtract
from expctl.graph.ops.shapes import flatten, matmul

log = logging.getLogger(__name__)

_MOST_FRAMES = 51


@dataclass(frozen=True)
class _Dense:
    """The nodes of one dense layer."""

    weights: Node
    bias: Node | None
    sigmoid: bool


class Stack:
    """The layers of a graph, found by walking back from its scores.

    Raises `ExpctlError` for anything on the way that a DBN file cannot hold.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.layers: list[_Dense] = []
        scored = [n for n in graph if n.is_a(classification_error)]
        scored += [graph[name] for name in graph.reported if len(graph[name].inputs) == 2]
        if not (scored or graph.outputs):
            raise ExpctlError("a DBN needs a classification_error, a criterion or an output")
        self._labels = scored[0].inputs[0] if scored else None
        node = self._node(scored[0].inputs[1] if scored else graph.outputs[0])
        if node.is_a(sigmoid):
            raise ExpctlError(f"a DBN's last layer is linear, but {node.owner} is a sigmoid")
        while node.is_a(sigmoid, add, matmul):
            node = self._layer(node)
        self.scaled = node
        self.centred, self.scale = self._split(self.scaled, multiply)
        stream, self.mean = self._split(self.centred, subtract)
        if not stream.is_input or not self.layers:
            raise _unfit(stream)
        if self.scaled.shape is not None and self.scaled.size != stream.size:
            raise _unfit(self.scaled)

    def prior(self) -> Node | None:
        stored = self._graph.stored
        named = [node for node in stored if "prior" in node.name.lower()]
        means = [
            node for node in stored if node.is_a(stateful.mean) and node.inputs == (self._labels,)
        ]
        classes = self.layers[-1].weights.known_shape[1]
        return next((node for node in means + named if node.size == classes), None)

    def _node(self, name: str) -> Node:
        node = self._graph[name]
        while node.definition.training_only or node.is_a(identity, flatten, stop_gradient):
            node = self._graph[node.inputs[0]]
        return node

    def _split(self, node: Node, op: Op) -> tuple[Node, Node | None]:
        """What is below `x op value`, and the value; or the node itself if it is something else."""
        if node.is_a(op):
            a, b = map(self._node, node.inputs)
            for x, value in [(a, b), (b, a)] if op in (add, multiply) else [(a, b)]:
                if value.is_stored or value.is_constant:
                    return x, value
        return node, None

    def _layer(self, top: Node) -> Node:
        """Put the layer that ends in `top` under those found so far, and give what it reads."""
        node, bias = self._split(self._node(top.inputs[0]) if top.is_a(sigmoid) else top, add)
        below, weights = self._split(node, matmul)
        if weights is None or not (_has_rank(weights, 2) and _has_rank(top, 1)):
            raise _unfit(node)
        self.layers.insert(0, _Dense(weights, bias, top.is_a(sigmoid)))
        return below


def _has_rank(node: Node, rank: int) -> bool:
    return node.shape is None or len(node.shape) == rank


def _unfit(node: Node) -> ExpctlError:
    return ExpctlError(
        f"a DBN holds only normalize, dense layers and sigmoid, but {node.owner} uses {node.op}"
    )


def dbn_of(model: Model) -> Dbn:
    stack = Stack(model.graph)

    def value(node: Node | None, shape: Shape, default: float) -> Array:
        return np.broadcast_to(default if node is None else _value(model, node), shape).ravel()

    layers: list[Layer] = []
    for dense in stack.layers:
        kind = "rbmbernoullibernoulli" if layers else "rbmgaussbernoulli"
        weights = _value(model, dense.weights)
        bias = value(dense.bias, weights.shape[1:], 0)
        layers.append(Layer(kind if dense.sigmoid else LINEAR_LAYER, weights, bias))
    layers[-1] = replace(layers[-1], kind=OUTPUT_LAYER)
    classes = len(layers[-1].bias)
    mean = value(stack.mean, stack.centred.known_shape, 0)
    scale = value(stack.scale, stack.scaled.known_shape, 1)
    if (scale <= 0).any():
        raise ExpctlError(
            "a DBN divides its input by deviations, so their inverses must be above 0"
        )
    if (prior := stack.prior()) is None:
        log.warning("the model has no log_prior of its labels, so the DBN gets equal priors")
    frame = _frame(np.stack([mean, scale]))
    priors = _value(model, prior).ravel() if prior else np.full(classes, 1 / classes)
    return Dbn(mean[:frame], 1 / scale[:frame], layers, priors)


def _value(model: Model, node: Node) -> Array:
    if node.is_constant:
        return np.array(node.attrs["value"], np.float64)
    if node.name not in model.tensors:
        raise ExpctlError(f"the statistics of {node.owner} are not computed; train the model first")
    return model.tensors[node.name]


def _frame(statistics: Array) -> int:
    """The size of one frame, if the input is an odd number of frames with the same statistics."""
    size = statistics.shape[1]
    for frames in range(_MOST_FRAMES, 1, -2):
        if np.array_equal(np.tile(statistics[:, : size // frames], frames), statistics):
            return int(size // frames)
    return int(size)
