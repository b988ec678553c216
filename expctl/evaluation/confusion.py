"""A confusion matrix, with each class's precision, recall and F1."""

import logging
from dataclasses import replace

import numpy as np

from expctl.core.streams import Array
from expctl.data.dataset import DataSet
from expctl.evaluation.scoring import Evaluation
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.runs.monitor import Result

logger = logging.getLogger(__name__)

MAX_CLASSES = 1000


def comparing_node(graph: Graph, chosen: bool | str, scored: tuple[str, ...]) -> Node | None:
    """The node whose first inputs are the labels and the scores: the one named, or the first."""
    names = [chosen] if isinstance(chosen, str) else scored
    nodes = [graph[name] for name in names if name in graph]
    comparing = [node for node in nodes if node.definition.classifies]
    return min(comparing, key=lambda node: node.definition.log_loss, default=None)


def confusion(
    evaluation: Evaluation, model: Model, data: DataSet, node: Node, epoch_size: int
) -> Result:
    """Rows are the true classes and columns the predicted ones."""
    (labels, scores), graph = node.inputs[:2], model.graph
    count = graph[scores].known_shape[-1]
    added = [
        Node("~classes", "constant", (), {"value": count}),
        Node("~labels", "reshape", (labels,), {"shape": graph[scores].shape}),
        Node("~true", "argmax", ("~labels",), {"axis": -1}),
        Node("~predicted", "argmax", (scores,), {"axis": -1}),
        Node("~row", "multiply", ("~true", "~classes")),
        Node("~cell", "add", ("~row", "~predicted")),
    ]
    model = replace(model, graph=graph.with_nodes([*graph, *added]))
    cells = np.zeros(count**2)
    for part in evaluation.predict(model, data, ["~cell"], epoch_size=epoch_size, shared=True):
        cells += np.bincount(part.values["~cell"].dense().ravel().astype(int), minlength=count**2)
    matrix = evaluation.communicator.sum(cells).reshape(count, count).astype(int)
    known = model.streams[labels].labels if labels in model.streams else None
    names = list(known) if known and len(known) == count else [str(i) for i in range(count)]
    right, true, predicted = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    rates = {
        "precision": _share(right, predicted),
        "recall": _share(right, true),
        "f1": _share(2 * right, true + predicted),
    }
    width = max(map(len, ["class", *names]))
    logger.info("%-*s  precision  recall      f1  samples", width, "class")
    for row in zip(names, *rates.values(), true, strict=True):
        logger.info("%-*s  %9.4f  %6.4f  %6.4f  %7d", width, *row)
    return {"labels": names, "matrix": matrix.tolist(), **rates}


def _share(part: Array, whole: Array) -> list[float]:
    """0 where there is no whole."""
    return [float(share) for share in part / np.maximum(whole, 1)]
