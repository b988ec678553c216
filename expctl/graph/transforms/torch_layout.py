"""How PyTorch names and lays out the values that a graph's stored nodes stand for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from expctl.core.foreign_tensors import from_torch, torch_axes
from expctl.core.streams import Array, Shape
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.images import convolution
from expctl.graph.ops.shapes import flatten, matmul, reshape

_PARTS = {"weight": ("W", "scale"), "bias": ("b",), "running_var": ("running_variance",)}


def our_names(name: str) -> Iterator[str]:
    """What a tensor may be called here: `h.weight` is `h.W` or `h.scale`."""
    module, dot, part = name.rpartition(".")
    return (module + dot + ours for ours in _PARTS.get(part, ()))


@dataclass(frozen=True)
class TorchLayout:
    """Goes by what the network does with a value, since a square matrix fits either way."""

    model: Model

    def shape(self, node: Node, theirs: Shape) -> Shape:
        """The shape of a tensor, once it is turned for this node."""
        turns = self._turns(node, theirs)
        return tuple(theirs[at] for at in torch_axes(len(theirs))) if turns else theirs

    def value(self, node: Node, theirs: Array) -> Array:
        if not self._turns(node, theirs.shape):
            return theirs
        for product in self._products[node.name]:
            if maps := _flattened_maps(self.model.graph, product.inputs[0]):
                height, width, channels = maps  # PyTorch has the channels first.
                by_place = theirs.reshape(-1, channels, height, width).transpose(2, 3, 1, 0)
                return by_place.reshape(node.known_shape)
        return from_torch(theirs)

    def _turns(self, node: Node, theirs: Shape) -> bool:
        """Kernels and linear layers do. Embeddings, and tables that are added, are as ours."""
        if len(theirs) != 2:
            return len(theirs) > 2 and (theirs != node.shape or node.name.endswith(".W"))
        streams = (self.model.streams.get(each.inputs[0]) for each in self._products[node.name])
        if any(stream and stream.sparse for stream in streams):
            return theirs != node.shape
        return bool(self._products[node.name]) or node.name.endswith(".W")

    @cached_property
    def _products(self) -> dict[str, list[Node]]:
        """For each node, the products in which it is the matrix."""
        products = defaultdict(list)
        for node in self.model.graph:
            if node.is_a(matmul):
                products[node.inputs[1]].append(node)
        return products


def _flattened_maps(graph: Graph, name: str) -> Shape | None:
    """The shape of the picture or of a convolution's maps, if a vector is those, flattened."""
    node = graph[name]
    while node.inputs and not node.is_a(matmul) and graph[node.inputs[0]].shape == node.shape:
        node = graph[node.inputs[0]]
    if not node.is_a(flatten, reshape) or len((maps := graph[node.inputs[0]]).known_shape) != 3:
        return None
    before = graph.needed([maps.name])
    pictures = any(n.is_a(convolution) or (n.is_input and n.shape == maps.shape) for n in before)
    return maps.shape if pictures else None
