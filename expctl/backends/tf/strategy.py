"""How to run a graph. Chosen from the graph and the device, never by timing, so runs repeat."""

from collections.abc import Iterable, Mapping

from expctl.backends.tf.devices import on_gpu
from expctl.backends.tf.feeds import Feed
from expctl.graph.node import Node

_SLOW_UNDER_XLA_ON_CPU = ("convolution", "convolution_transpose", "max_pool", "avg_pool")
_SHAPED_BY_DATA = ("class_based_cross_entropy",)


def compiles_whole(nodes: Iterable[Node], feeds: Iterable[Feed]) -> bool:
    """Whether XLA gets the whole loop. It needs fixed shapes, and oneDNN beats its convolutions."""
    refused = _SHAPED_BY_DATA if on_gpu() else (*_SHAPED_BY_DATA, *_SLOW_UNDER_XLA_ON_CPU)
    one_hot = all(feed.width in (None, 1) for feed in feeds)
    return one_hot and not any(node.is_sequence or node.op in refused for node in nodes)


def work_per_sample(nodes: Mapping[str, Node]) -> int:
    """About how many multiplications one sample's forward pass takes."""

    def terms(node: Node) -> int:
        if node.op not in ("matmul", "convolution", "convolution_transpose"):
            return 1
        x, weights = (nodes[name] for name in node.inputs)
        looked_up = x.op == "input" and x.size > 10_000
        return 1 if looked_up else max(weights.size // (1, *node.known_shape)[-1], 1)

    return sum(node.size * terms(node) for node in nodes.values() if node.axis)
