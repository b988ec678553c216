"""How to run a graph. Chosen from the graph and the device, never by timing, so runs repeat."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from expctl.backends.tf.devices import cpu_threads, on_gpu
from expctl.backends.tf.feeds import Feed, axis_lengths
from expctl.backends.tf.frame import has_lowering, is_built_in
from expctl.backends.tf.probing import mixes_rows
from expctl.data.dataset import DataSet
from expctl.graph.node import Node

_WIDE_STREAM = 10_000
"""A stream of more elements is taken to be sparse."""
_CACHED_WEIGHTS = 2**20
_FUSED_WEIGHTS = range(2**17, 2**22)
_EVEN = 0.95


def compiles_whole(nodes: Iterable[Node], feeds: Collection[Feed], data: DataSet) -> bool:
    """Whether XLA gets the whole loop, with every minibatch padded to one size.

    On a CPU padding costs time, and oneDNN beats XLA's convolutions.
    """
    named = {node.name: node for node in nodes}
    if not all(_takes_padding(node, named) for node in named.values()):
        return False
    if on_gpu():
        return True
    ops = [node.definition for node in named.values()]
    if any(op.slides or not op.fixed_shape for op in ops) or any(
        feed.width not in (None, 1) for feed in feeds
    ):
        return False
    axes = {node.axis for node in named.values() if node.is_sequence}
    return not axes or (_gains_from_fusion(named.values()) and axes <= _even_axes(feeds, data))


def _gains_from_fusion(nodes: Collection[Node]) -> bool:
    """A small transformer does, on one thread. XLA makes less of a second one than shards do."""
    return (
        cpu_threads() == 1
        and any(x.definition.pairs_steps and not x.definition.direction for x in nodes)
        and not any(node.is_delay for node in nodes)
        and sum(node.size for node in nodes if node.is_parameter) in _FUSED_WEIGHTS
    )


def _even_axes(feeds: Iterable[Feed], data: DataSet) -> set[str]:
    """Those whose sequences have nearly all one length, such as the blocks of a text."""
    lengths = axis_lengths(feeds, data, np.arange(len(data)))
    return {axis for axis, each in lengths.items() if each.mean() > _EVEN * each.max()}


def compiles_scoring(nodes: Iterable[Node]) -> bool:
    """Whether XLA gets a minibatch that is scored, or a step of generation."""
    named = {node.name: node for node in nodes}
    return on_gpu() and all(_takes_padding(node, named) for node in named.values())


def _takes_padding(node: Node, nodes: Mapping[str, Node]) -> bool:
    """A plugin's lowering that looks at other rows could take padding for samples."""
    op = node.definition
    if is_built_in(op) or not has_lowering(op):
        return True
    leaves_axis = any(nodes[x].is_sequence and nodes[x].axis != node.axis for x in node.inputs)
    return op.stepwise and not (op.whole_inputs or leaves_axis or mixes_rows(node, nodes))


def compiles_update(weights: int) -> bool:
    """Whether XLA gets the update of a step that it does not get whole.

    While the weights stay in the CPU's cache, a few passes over them cost less than a call of XLA,
    and its compiler's time and memory are saved.
    """
    return on_gpu() or weights > _CACHED_WEIGHTS


def work_per_sample(nodes: Mapping[str, Node]) -> int:
    """About how many multiplications one sample's forward pass takes."""
    return sum(work_of(node, nodes) for node in nodes.values() if node.axis)


def work_of(node: Node, nodes: Mapping[str, Node]) -> int:
    """About how many multiplications one sample of a node takes."""
    op, inputs = node.definition, [nodes[name] for name in node.inputs]
    if op.looks_up and inputs[0].is_input and inputs[0].size > _WIDE_STREAM:
        return node.size
    return node.size * op.cost([x.known_shape for x in inputs], node.known_shape)
