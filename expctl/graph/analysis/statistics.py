"""Statistics that a training could not measure as their names say."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

from expctl.core.errors import Problem
from expctl.graph.functions import RECORD
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ops.stateful import batch_normalize


def norm_learns(norm: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether a batch norm goes by the minibatch: its scale and bias are not both frozen."""
    return not all(nodes[name].is_frozen for name in norm.inputs[1:3])


def _learning_norms(graph: Graph) -> Iterator[Node]:
    """Those of a training step."""
    for node in graph.needed(graph.reported):
        if node.is_a(batch_normalize) and norm_learns(node, graph.nodes):
            yield node


def stale_statistics(
    graph: Graph, trained: Collection[str], nodes: Iterable[Node]
) -> Iterator[Problem]:
    """Each `mean` and `inv_std` among the nodes, of something that changes as `trained` learn."""
    changing = {*trained, *(name for node in _learning_norms(graph) for name in node.inputs[3:5])}
    moving = {
        node.owner.partition(".")[0]: x.name
        for node in nodes
        if node.is_precomputed
        for x in graph.needed(node.inputs)
        if x.name in changing
    }
    for owner, name in moving.items():
        yield Problem(
            f"network.nodes.{owner}",
            "mean, inv_std and normalize, like the bins of piecewise_linear, are measured once, "
            f"before training, but here of a value that changes with {name}. Every metric is "
            "already averaged over the data; within a sample use reduce_mean, and for a hidden "
            "layer batch_norm",
        )


def stale_scores(graph: Graph, names: Iterable[str]) -> Iterator[Problem]:
    """The stale statistics of those nodes that read no data, and so score the untrained model."""
    learning = {x.name for x in graph.parameters if not x.is_frozen}
    unread = [name for name in names if graph[name].axis is None]
    return stale_statistics(graph, learning, graph.needed(unread))


def across_records(graph: Graph) -> list[Node]:
    """The ops of a training step that look at the minibatch's other records, but for batch norm."""
    looking = (node for node in graph.needed(graph.reported) if node.definition.whole_minibatch)
    return [node for node in looking if not node.is_a(batch_normalize)]


def lone_samples(
    graph: Graph, size: int, ranks: int, record_samples: float | None = 1
) -> Iterator[Problem]:
    """The first op across the minibatch to which a rank's share of a full one gives one value.

    `record_samples` is the mean number of samples in a record, or None if `size` counts records.
    """
    key = "sgd.minibatch_records" if record_samples is None else "sgd.minibatch_size"
    sharing = f", shared by {ranks} ranks," * (ranks > 1)
    for node in across_records(graph):
        least = math.ceil(2 * ranks * (record_samples or 1))
        if size < least:
            yield Problem(
                key,
                f"{size}{sharing} leaves the {node.op} in {node.owner} one record at a time, with "
                f"no other to look at; give at least {least}",
            )
            return
    for node in _learning_norms(graph):
        if record_samples is None and node.axis != RECORD:
            continue
        each = (record_samples or 1) if node.axis == RECORD else 1
        least = math.ceil(2 * ranks * each)
        if size < least and node.shape is not None and node.size == graph[node.inputs[3]].size:
            lengths = f" with sequences of {each:.3g} steps on average" * (each > 1)
            yield Problem(
                key,
                f"{size}{sharing}{lengths} leaves the batch_norm in {node.owner} one sample at a "
                f"time, which has no variance; give at least {least}, or use layer_norm",
            )
            return
