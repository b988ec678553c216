"""From a DBN to a model, and from a model of dense sigmoid layers to a DBN."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.graph.builder import build_graph
from expctl.graph.dbn_file import LINEAR_LAYER, OUTPUT_LAYER, Dbn, Layer
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import STORED, Node
from expctl.graph.options import NetworkOptions

log = logging.getLogger(__name__)

_TRANSPARENT = ("identity", "dropout", "flatten", "stop_gradient")
_MOST_FRAMES = 51


def model_of(dbn: Dbn, classes: int | None, seed: int, dtype: str) -> Model:
    """With CNTK's names. With `classes`, a fresh output layer of that size goes on top."""
    inputs = len(dbn.layers[0].weights)
    shapes = [layer.weights.shape for layer in dbn.layers]
    shapes += [(shapes[-1][1], classes)] if classes else []
    nodes = {
        "MeanOfFeatures": "mean(features)",
        "InvStdOfFeatures": "inv_std(features)",
        "MVNormalizedFeatures": "(features - MeanOfFeatures) * InvStdOfFeatures",
    }
    below = "MVNormalizedFeatures"
    for i, shape in enumerate(shapes):
        name = "HLast" if i == len(shapes) - 1 else f"H{i + 1}"
        affine = f"{below} @ W{i} + B{i}"
        nodes[f"W{i}"] = f"parameter({list(shape)})"
        nodes[f"B{i}"] = f"parameter([{shape[1]}], value=0)"
        nodes[name] = affine if name == "HLast" or dbn.layers[i].is_linear else f"sigmoid({affine})"
        below = name
    nodes |= {
        "ce": "cross_entropy_with_softmax(labels, HLast)",
        "err": "classification_error(labels, HLast)",
        "Prior": "mean(labels)",
        "LogOfPrior": "log(maximum(Prior, 1e-37))",
        "ScaledLogLikelihood": "HLast - LogOfPrior",
    }
    if shapes[-1][1] == 1:  # A single output is no choice among classes.
        nodes["ce"] = nodes["err"] = "squared_error(labels, HLast)"
    network = NetworkOptions(
        nodes=nodes, criterion="ce", metrics=("err",), outputs=("ScaledLogLikelihood",)
    )
    streams = {"features": Stream((inputs,)), "labels": Stream((shapes[-1][1],))}
    graph = build_graph(network, streams)
    given = _tensors(dbn, inputs // len(dbn.mean))
    fresh = Graph({node.name: node for node in graph if node.name not in given})
    tensors = {name: np.ascontiguousarray(value, dtype) for name, value in given.items()}
    return Model(graph, {**Model.initial(fresh, streams, seed, dtype).tensors, **tensors}, streams)


def _tensors(dbn: Dbn, frames: int) -> dict[str, Array]:
    tensors = {
        "MeanOfFeatures": np.tile(dbn.mean, frames),
        "InvStdOfFeatures": np.tile(1 / dbn.deviation.astype(np.float64), frames),
    }
    for i, layer in enumerate(dbn.layers):
        tensors |= {f"W{i}": layer.weights, f"B{i}": layer.bias}
    return tensors if dbn.priors is None else tensors | {"Prior": dbn.priors}


@dataclass(frozen=True)
class _Dense:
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
        scored = [n for n in graph if n.op == "classification_error"]
        scored += [graph[name] for name in graph.reported if len(graph[name].inputs) == 2]
        if not (scored or graph.outputs):
            raise ExpctlError("a DBN needs a classification_error, a criterion or an output")
        self._labels = scored[0].inputs[0] if scored else None
        node = self._node(scored[0].inputs[1] if scored else graph.outputs[0])
        if node.op == "sigmoid":
            raise ExpctlError(f"a DBN's last layer is linear, but {node.owner} is a sigmoid")
        while node.op in ("sigmoid", "add", "matmul"):
            node = self._layer(node)
        node, self.scale = self._split(node, "multiply")
        node, self.mean = self._split(node, "subtract")
        if node.op != "input" or not self.layers:
            raise _unfit(node)

    def prior(self) -> Node | None:
        stored = self._graph.stored
        named = [node for node in stored if "prior" in node.name.lower()]
        means = [node for node in stored if node.op == "mean" and node.inputs == (self._labels,)]
        classes = self.layers[-1].weights.known_shape[1]
        return next((node for node in means + named if node.size == classes), None)

    def _node(self, name: str) -> Node:
        node = self._graph[name]
        while node.op in _TRANSPARENT:
            node = self._graph[node.inputs[0]]
        return node

    def _split(self, node: Node, op: str) -> tuple[Node, Node | None]:
        """What is below `x op value`, and the value; or the node itself if it is something else."""
        if node.op == op:
            a, b = map(self._node, node.inputs)
            for x, value in [(a, b), (b, a)] if op in ("add", "multiply") else [(a, b)]:
                if value.op in (*STORED, "constant"):
                    return x, value
        return node, None

    def _layer(self, top: Node) -> Node:
        """Put the layer that ends in `top` under those found so far, and give what it reads."""
        node, bias = self._split(self._node(top.inputs[0]) if top.op == "sigmoid" else top, "add")
        below, weights = self._split(node, "matmul")
        if weights is None or any(
            len(n.shape or ()) > rank for n, rank in ((weights, 2), (top, 1))
        ):
            raise _unfit(node)
        if top.shape == ():
            raise _unfit(top)
        self.layers.insert(0, _Dense(weights, bias, top.op == "sigmoid"))
        return below


def _unfit(node: Node) -> ExpctlError:
    return ExpctlError(
        f"a DBN holds only normalize, dense layers and sigmoid, but {node.owner} uses {node.op}"
    )


def dbn_of(model: Model) -> Dbn:
    stack = Stack(model.graph)

    def value(node: Node | None, size: int, default: float) -> Array:
        found = np.array(default) if node is None else _value(model, node).ravel()
        return np.broadcast_to(found, size)

    layers: list[Layer] = []
    for dense in stack.layers:
        kind = "rbmbernoullibernoulli" if layers else "rbmgaussbernoulli"
        weights = _value(model, dense.weights)
        bias = value(dense.bias, weights.shape[1], 0)
        layers.append(Layer(kind if dense.sigmoid else LINEAR_LAYER, weights, bias))
    layers[-1] = replace(layers[-1], kind=OUTPUT_LAYER)
    inputs, classes = len(layers[0].weights), len(layers[-1].bias)
    mean, scale = value(stack.mean, inputs, 0), value(stack.scale, inputs, 1)
    if (scale <= 0).any():
        raise ExpctlError(
            "a DBN divides its input by deviations, so their inverses must be above 0"
        )
    if (prior := stack.prior()) is None:
        log.warning("the model has no log_prior of its labels, so the DBN gets equal priors")
    frame = _frame(np.stack([mean, scale]))
    return Dbn(mean[:frame], 1 / scale[:frame], layers, value(prior, classes, 1 / classes))


def _value(model: Model, node: Node) -> Array:
    if node.op == "constant":
        return np.array(node.attrs["value"], np.float64)
    if node.name not in model.tensors:
        raise ExpctlError(f"the statistics of {node.owner} are not computed; train the model first")
    return model.tensors[node.name]


def _frame(statistics: Array) -> int:
    """The size of one frame, if the input is an odd number of frames with the same statistics."""
    size = statistics.shape[1]
    for frames in range(_MOST_FRAMES, 1, -2):
        if (
            not size % frames
            and (np.tile(statistics[:, : size // frames], frames) == statistics).all()
        ):
            return int(size // frames)
    return int(size)
