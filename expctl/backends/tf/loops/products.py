"""Products with a weight matrix inside a loop, which have few rows and recur at every step."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.ops.fused import loop_product
from expctl.backends.tf.rewrites import is_projection
from expctl.graph.node import Node
from expctl.graph.ops.elementwise import add

_BLOCK, _MOST_BLOCKS = 96 * 1024, 16
"""So many weights pay for handing a step's product to another thread."""


def with_products(
    body: Sequence[Node], nodes: Mapping[str, Node], needed: Collection[str]
) -> list[Node]:
    """A loop's nodes, with its projections as `loop_product`s that take in a sum if they can."""
    uses = Counter([*needed, *(name for node in body for name in node.inputs)])
    found = {
        n.name: replace(n, op=loop_product.name) if is_projection(n, nodes) else n for n in body
    }
    for node in (node for node in body if node.is_a(add)):
        for name, other in (node.inputs, node.inputs[::-1]):
            product = found.get(name)
            plain = product is not None and product.is_a(loop_product) and len(product.inputs) == 2
            alike = nodes[other].axis and nodes[other].shape == nodes[name].shape
            if plain and alike and uses[name] == 1:
                inputs = (*found.pop(name).inputs, other)
                found[node.name] = replace(node, op=loop_product.name, inputs=inputs)
                break
    return list(found.values())


class Weights:
    """A matrix, cut into blocks of rows if threads are free to multiply them side by side."""

    def __init__(self, value: tf.Tensor, numerics: Numerics) -> None:
        matrix, self._product = tf.squeeze(value, 0), numerics.product
        height, width = matrix.shape
        blocks = min(height * width // _BLOCK or 1, height, numerics.threads, _MOST_BLOCKS)
        self._heights = [len(part) for part in np.array_split(range(height), blocks)]
        self._blocks = self._cut(matrix, 0)

    def _cut(self, x: tf.Tensor, axis: int) -> list[tf.Tensor]:
        return tf.split(x, self._heights, axis) if len(self._heights) > 1 else [x]

    def times(self, x: tf.Tensor, *addends: tf.Tensor) -> tf.Tensor:
        """x @ weights + addends."""
        pairs = zip(self._cut(x, 1), self._blocks, strict=True)
        return tf.add_n([*(self._product(tf.matmul, *pair) for pair in pairs), *addends])

    def known(self, result: tf.Tensor, x: tf.Tensor, *addends: tf.Tensor) -> tf.Tensor:
        """`times` for its gradient alone, where its result was kept."""
        transposed = partial(self._product, partial(tf.matmul, transpose_b=True))

        def backward(gradient: tf.Tensor) -> Any:
            parts = [transposed(gradient, block) for block in self._blocks]
            return tf.concat(parts, 1), *[gradient] * len(addends)

        return tf.custom_gradient(lambda *_: (result, backward))(x, *addends)
