"""A model's nodes and gradients, and the rows that they come from, as writers know them."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.data.writers.base import Output
from expctl.data.writers.options import Kind
from expctl.data.writers.samples import record_offsets
from expctl.graph.analysis.classes import labels_of
from expctl.graph.model import Model

log = logging.getLogger(__name__)

GRADIENT = ".grad"


def differentiated(model: Model, nodes: Sequence[str]) -> list[str]:
    """The dense inputs and the parameters that the nodes depend on."""
    return [
        node.name
        for node in model.graph.needed(nodes)
        if node.is_parameter or (node.is_input and not model.streams[node.name].sparse)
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
    """What a writer knows of a node. With `learned`, the model's labels stand in for a mapping."""
    node = model.graph[name]
    own = labels_of(model, name)
    if mapping and own and set(mapping) == set(own) and list(mapping) != list(own):
        at = next(at for at, (a, b) in enumerate(zip(mapping, own, strict=False)) if a != b)
        raise ExpctlError(
            f"format.label_mapping_file lists the classes of {name} in another order than the "
            f"model's: class {at} is {own[at]!r}, not {mapping[at]!r}"
        )
    if kind == "category" and node.size == 1:
        raise ExpctlError(
            f"{name} has one element, so its category would always be 0; write it as real, "
            f"or write a node such as `{name} > 0.5`"
        )
    labels = mapping or (own if learned else None)
    if labels and kind != "sparse" and len(labels) not in (node.size, *node.known_shape[-1:]):
        if kind == "category":
            message = "%s has %d elements but the label mapping has %d, so indices are written"
            log.warning(message, name, node.size, len(labels))
        labels = None
    axis = node.axis if node.is_sequence else None
    one_hot = node.is_input and not suffix and bool(model.streams[name].labels)
    return Output(
        name + suffix, node.known_shape, kind, axis, node.axis is not None, labels, one_hot
    )


def record_numbers(data: DataSet) -> Column:
    """Each record's number in its file, from 1."""
    return Column(data.numbers(np.arange(len(data))) + 1)


def input_rows(data: DataSet, axes: Collection[str | None], epoch_size: int) -> Column | None:
    """The table's row for each record, or for each step where the outputs' steps are its rows.

    None if the data is no table, or if outputs on these sequence axes match it row for row.
    """
    if (found := data.table_rows()) is None:
        return None
    rows, total = found
    offsets = record_offsets(rows)
    steps = (data.lengths(name) for name, stream in data.streams.items() if stream.axis in axes)
    by_step = any(n is not None and np.array_equal(n, np.diff(offsets)) for n in steps)
    numbers = rows.dense() if by_step else rows.dense()[offsets[:-1]]
    whole = np.array_equal(numbers, np.arange(1, total + 1)) and not 0 < epoch_size < total
    if whole and (by_step or not axes):
        return None
    return Column(numbers, offsets if by_step else None)
