"""Products with a weight matrix inside a loop, which have few rows and recur at every step."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.ops.fused import loop_product
from expctl.backends.tf.rewrites import is_projection
from expctl.backends.tf.strategy import weight_blocks
from expctl.backends.tf.values import pad_rows
from expctl.graph.node import Node
from expctl.graph.ops.elementwise import add

_FEWEST_ROWS = 4
"""oneDNN multiplies fewer rows one at a time, and reads all the weights again for each."""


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
    """A matrix, cut into blocks of rows if they then fit a core's cache."""

    def __init__(self, value: tf.Tensor, numerics: Numerics) -> None:
        matrix, self._product = tf.squeeze(value, 0), numerics.product
        parts = np.array_split(range(matrix.shape[0]), weight_blocks(*matrix.shape))
        self._heights = [len(part) for part in parts]
        self._blocks = tf.split(matrix, self._heights)

    def times(self, x: tf.Tensor, *addends: tf.Tensor) -> tf.Tensor:
        """x @ weights + addends."""

        def blockwise(x: tf.Tensor) -> tf.Tensor:
            pairs = zip(tf.split(x, self._heights, 1), self._blocks, strict=True)
            return tf.add_n([self._product(tf.matmul, *pair) for pair in pairs])

        return tf.add_n([self._on_enough_rows(blockwise, x), *addends])

    def known(self, result: tf.Tensor, x: tf.Tensor, *addends: tf.Tensor) -> tf.Tensor:
        """`times` for its gradient alone, where its result was kept."""
        transposed = partial(self._product, partial(tf.matmul, transpose_b=True))

        def blockwise(gradient: tf.Tensor) -> tf.Tensor:
            return tf.concat([transposed(gradient, block) for block in self._blocks], 1)

        def backward(gradient: tf.Tensor) -> Any:
            return self._on_enough_rows(blockwise, gradient), *[gradient] * len(addends)

        return tf.custom_gradient(lambda *_: (result, backward))(x, *addends)

    def _on_enough_rows(self, work: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
        if len(self._blocks) == 1:
            return work(x)
        rows = tf.shape(x)[0]
        padded = pad_rows(x, 0, tf.maximum(_FEWEST_ROWS - rows, 0))
        return work(tf.ensure_shape(padded, [None, x.shape[1]]))[:rows]
