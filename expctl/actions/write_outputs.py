"""A model's nodes and gradients, as writers know them."""

import logging
from collections.abc import Sequence

from expctl.data.writers.base import Output
from expctl.data.writers.options import Kind
from expctl.graph.classes import labels_of
from expctl.graph.model import Model

log = logging.getLogger(__name__)

GRADIENT = ".grad"


def differentiated(model: Model, nodes: Sequence[str]) -> list[str]:
    """The dense inputs and the parameters that the nodes depend on."""
    return [
        node.name
        for node in model.graph.needed(nodes)
        if node.op == "parameter" or (node.op == "input" and not model.streams[node.name].sparse)
    ]


def describe_output(
    model: Model,
    name: str,
    suffix: str,
    kind: Kind,
    mapping: Sequence[str] | None,
    *,
    learned: bool,
) -> Output:
    """With `learned`, the model's own labels stand in for a mapping."""
    node = model.graph[name]
    labels = mapping or (labels_of(model, name) if learned else None)
    if labels and kind != "sparse" and len(labels) not in (node.size, *node.known_shape[-1:]):
        if kind == "category":
            message = "%s has %d elements but the label mapping has %d, so indices are written"
            log.warning(message, name, node.size, len(labels))
        labels = None
    axis = node.axis if node.is_sequence else None
    return Output(name + suffix, node.known_shape, kind, axis, node.axis is not None, labels)
