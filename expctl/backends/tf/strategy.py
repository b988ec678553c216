"""How to run a graph. Chosen from the graph and the device, never by timing, so runs repeat."""

from collections.abc import Iterable, Mapping

from expctl.backends.tf.devices import on_gpu
from expctl.backends.tf.feeds import Feed
from expctl.graph.node import Node

_SLOW_UNDER_XLA_ON_CPU = ("convolution", "convolution_transpose", "max_pool", "avg_pool")
_SHAPED_BY_DATA = ("class_based_cross_entropy",)
_CACHED_WEIGHTS = 2**20
_BLOCK, _MOST_BLOCKS = 96 * 1024, 8
"""So many weights fit a core's own cache, where oneDNN multiplies them without other threads."""


def compiles_whole(nodes: Iterable[Node], feeds: Iterable[Feed]) -> bool:
    """Whether XLA gets the whole loop. It needs fixed shapes, and oneDNN beats its convolutions."""
    refused = _SHAPED_BY_DATA if on_gpu() else (*_SHAPED_BY_DATA, *_SLOW_UNDER_XLA_ON_CPU)
    one_hot = all(feed.width in (None, 1) for feed in feeds)
    return one_hot and not any(node.is_sequence or node.op in refused for node in nodes)


def compiles_update(weights: int) -> bool:
    """Whether XLA gets the update of a step that it does not get whole.

    While the weights stay in the CPU's cache, a few passes over them cost less than a call of XLA,
    and its compiler's time and memory are saved.
    """
    return on_gpu() or weights > _CACHED_WEIGHTS


def weight_blocks(height: int, width: int) -> int:
    """Into how many blocks of rows a loop cuts a matrix, to multiply them side by side."""
    blocks = min(-(-height * width // _BLOCK), height)
    return 1 if on_gpu() or blocks > _MOST_BLOCKS else blocks


def work_per_sample(nodes: Mapping[str, Node]) -> int:
    """About how many multiplications one sample's forward pass takes."""

    def terms(node: Node) -> int:
        if node.op not in ("matmul", "convolution", "convolution_transpose"):
            return 1
        x, weights = (nodes[name] for name in node.inputs)
        looked_up = x.op == "input" and x.size > 10_000
        return 1 if looked_up else max(weights.size // (1, *node.known_shape)[-1], 1)

    return sum(node.size * terms(node) for node in nodes.values() if node.axis)
