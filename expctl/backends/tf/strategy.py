"""How to run a graph. Chosen from the graph and the device, never by timing, so runs repeat."""

from collections.abc import Iterable, Mapping

from expctl.backends.tf.devices import on_gpu
from expctl.backends.tf.feeds import Feed
from expctl.backends.tf.frame import has_lowering, is_built_in
from expctl.graph.node import Node

_WIDE_STREAM = 10_000
"""A stream of more elements is taken to be sparse."""
_CACHED_WEIGHTS = 2**20


def compiles_whole(nodes: Iterable[Node], feeds: Iterable[Feed]) -> bool:
    """Whether XLA gets the whole loop, with every minibatch padded to one size.

    On a CPU padding costs time, and oneDNN beats XLA's convolutions.
    """
    named = {node.name: node for node in nodes}
    if not all(_takes_padding(node, named) for node in named.values()):
        return False
    return on_gpu() or (
        all(feed.width in (None, 1) for feed in feeds)
        and all(
            not node.is_sequence and node.definition.fixed_shape and not node.definition.slides
            for node in named.values()
        )
    )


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
    return op.stepwise and not (op.whole_inputs or leaves_axis)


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
