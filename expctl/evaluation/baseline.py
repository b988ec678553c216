"""The baseline: a model's scores if it always predicted what fits the training labels best."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.evaluation.moments import Moments
from expctl.evaluation.scoring import Evaluation, in_file_order
from expctl.graph.analysis.comparisons import Comparison, comparisons
from expctl.graph.analysis.dependence import downstream
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops import criteria, elementwise
from expctl.graph.transforms.inverses import undone
from expctl.graph.transforms.surgery import renamed

_SUFFIX = "~baseline"
_ELEMENTS_AT_ONCE = 2**20
_MOST_KEPT = 2**24
"""The elements beyond which a median is that of evenly spread samples."""


@dataclass(frozen=True)
class TrainingLabels:
    """The values of nodes that depend on no parameter, over the training data."""

    evaluation: Evaluation
    model: Model
    data: DataSet

    def _columns(self, node: Node) -> Iterator[Column]:
        model, data, name = self.model, self.data, node.name
        if not node.is_input:
            return (part.values[name] for part in self.evaluation.predict(model, data, [name]))
        size = max(_ELEMENTS_AT_ONCE // (data.width(name) or node.size), 1)
        parts = in_file_order(model, data, [name], size)
        return (data.take(parts[n : n + 1].records)[name] for n in range(len(parts)))

    def moments(self, node: Node) -> Moments:
        parts = (Moments.of(column.rows, node.size) for column in self._columns(node))
        return sum(parts, Moments.of_nothing(node.size))

    def samples(self, node: Node) -> Array:
        """[sample, element]: all, or as many as can be kept."""
        lengths = [self.data.lengths(name) for name in self.model.graph.inputs([node.name])]
        count = max(len(self.data) if each is None else int(each.sum()) for each in lengths)
        step = 1 + count * node.size // _MOST_KEPT
        parts = [column.dense()[::step].astype(np.float64) for column in self._columns(node)]
        return np.concatenate(parts).reshape(-1, node.size)

    def constant(self, name: str) -> Array:
        [prediction] = self.evaluation.predict(self.model, None, [name])
        return np.asarray(prediction.values[name].dense()[0], np.float64)


Fit = Callable[[Comparison, TrainingLabels], Array]
"""Gives the scores, as a flat array, with which a comparison's loss is least."""


def _mean(found: Comparison, labels: TrainingLabels) -> Array:
    return labels.moments(found.target).mean


def _median(found: Comparison, labels: TrainingLabels) -> Array:
    return np.asarray(np.median(labels.samples(found.target), 0))


def _huber_centre(found: Comparison, labels: TrainingLabels) -> Array:
    """Where the clipped differences sum to 0, found by halving."""
    x, delta = labels.samples(found.target), found.node.attrs["delta"]
    low, high = np.median(x, 0) + np.array([[-delta], [delta]])
    for _ in range(40):
        middle = (low + high) / 2
        too_low = np.clip(x - middle, -delta, delta).sum(0) > 0
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    return np.asarray((low + high) / 2)


def _shares(found: Comparison, labels: TrainingLabels) -> Array:
    """Each label's share. One that is never or always set is moved by half a sample, since the
    loss of a first exception would be infinite."""
    moments = labels.moments(found.target)
    half = 0.5 / max(moments.count, 1)
    return np.select([moments.mean <= 0, moments.mean >= 1], [half, 1 - half], moments.mean)


def _log_shares(found: Comparison, labels: TrainingLabels) -> Array:
    return np.asarray(np.log(_shares(found, labels)))


def _logits(found: Comparison, labels: TrainingLabels) -> Array:
    shares = _shares(found, labels)
    return np.asarray(np.log(shares / (1 - shares)))


def _log_weighted_shares(found: Comparison, labels: TrainingLabels) -> Array:
    smoothing, classes = found.node.attrs["smoothing"], found.scores.known_shape[-1]
    shares = _shares(found, labels).reshape(-1, classes) * labels.constant(found.node.inputs[2])
    smoothed = (1 - smoothing) * shares + smoothing * shares.mean(1, keepdims=True)
    logs = np.log(np.maximum(smoothed / smoothed.max(1, keepdims=True), 1e-37))
    # Balanced classes tie, and the rounding of their weights must not pick among them.
    return np.where(logs > -1e-6, 0, logs).ravel()


_FITS: Mapping[object, Fit] = {
    criteria.cross_entropy_with_softmax: _log_shares,
    criteria.weighted_cross_entropy: _log_weighted_shares,
    criteria.binary_cross_entropy: _shares,
    criteria.sigmoid_cross_entropy: _logits,
    criteria.squared_error: _mean,
    criteria.huber: _huber_centre,
    elementwise.square: _mean,
    elementwise.abs: _median,
}


def _fit(graph: Graph, node: Node) -> Fit | None:
    """How to fit a constant to a loss, or to what the criterion does to a difference."""
    if not node.is_a(elementwise.subtract):
        return _FITS.get(node.definition)
    for user in graph.needed(graph.reported[:1]):
        if user.inputs[:1] == (node.name,):
            powered = user.is_a(elementwise.power) and graph[user.inputs[1]].attrs.get("value") == 2
            multiplied = user.is_a(elementwise.multiply) and user.inputs[1] == node.name
            return _mean if powered or multiplied else _FITS.get(user.definition)
    return None


class Baseline:
    """Adds a twin of each scored node to a model, so that one pass over the data scores both."""

    def __init__(self, graph: Graph, nodes: Sequence[str]) -> None:
        self._nodes, needed = nodes, {node.name for node in graph.needed(nodes)}
        self._fits = {
            found.scores.name: (found, fit)
            for found in comparisons(graph)
            if (fit := _fit(graph, found.node)) and found.target.size == found.scores.size
        }
        used = any({name, *undone(graph, name)} & needed for name in self._fits)
        self.streams = graph.inputs(found.target.name for found, _ in self._fits.values() if used)
        """The streams of the training data that it needs: none, if no node can have a twin."""

    def added(self, labels: TrainingLabels, model: Model) -> tuple[Model, dict[str, str]]:
        """The model with the twins, and the twin of each of the nodes that has one."""
        graph, tensors = model.graph, dict(model.tensors)
        changed: dict[str, Node] = {}
        for name, (found, fit) in self._fits.items():
            constant = Node(f"{name}~constant", "buffer", (), {"shape": graph[name].shape})
            tensors[constant.name + _SUFFIX] = fit(found, labels).reshape(graph[name].known_shape)
            stepped = graph[name].is_sequence and graph[found.target.name].is_sequence
            spread = ("broadcast_as", (constant.name, found.target.name))
            scores = Node(name, *(spread if stepped else ("identity", (constant.name,))))
            changed |= undone(graph, name, self._fits) | {constant.name: constant, name: scores}
        whole = Graph({**graph.nodes, **changed})
        names = {name: name + _SUFFIX for name in downstream(whole, set(changed))}
        twins = {name: names[name] for name in self._nodes if name in names}
        added = renamed((node for node in whole.needed(twins) if node.name in names), names)
        try:
            return replace(model, graph=graph.with_nodes([*graph, *added]), tensors=tensors), twins
        except Refusal:  # A node needs more of the scores than a constant has, such as their steps.
            return model, {}
