"""Whether a plugin's lowering looks at other rows, though its op does not say so.

Such a lowering would take a shard for the minibatch, and padding for samples.
"""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Frame, Site, Training, find_lowering, has_lowering, is_built_in
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.values import dense
from expctl.graph.node import Node

_FEW, _MANY = 2, 7


def mixes_rows(node: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether a few made-up records get other values alone than among more."""
    op = node.definition
    if is_built_in(op) or not has_lowering(op) or not node.axis:
        return False
    inputs, random = tuple(nodes[name] for name in node.inputs), np.random.default_rng(0)
    rows = [random.random((_MANY if x.axis else 1, *x.known_shape), np.float32) for x in inputs]

    def among(records: int) -> tf.Tensor:
        frame, keys = Frame(Numerics(tf.float32), records), np.arange(records, dtype=np.uint32)
        axes = {x.axis for x in (node, *inputs) if x.is_sequence}
        frame.layouts = {axis: Packed(tf.ones([records], tf.int32)) for axis in axes}
        frame.training = Training(tf.constant(keys), tf.constant(keys[0]), tf.constant(0.0))
        given = [tf.constant(x[:records]) for x in rows]
        return dense(find_lowering(op)(Site(node, inputs, frame), given))[:_FEW]

    try:
        return not np.allclose(among(_FEW), among(_MANY), 1e-4, 1e-5, equal_nan=True)
    except Exception:  # It takes no made-up values. If it is broken, tracing it will say so.
        return True
