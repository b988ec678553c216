"""From prepared nodes to TensorFlow ops."""

from collections.abc import Collection, Mapping, Sequence

import tensorflow as tf

import expctl.backends.tf.ops  # noqa: F401
from expctl.backends.tf.frame import Frame, Site, find_lowering
from expctl.backends.tf.recurrence import Loop
from expctl.backends.tf.values import Value
from expctl.graph.inference import crossing, is_loop
from expctl.graph.node import STORED, Node


def lower(
    stages: Sequence[Sequence[Node]],
    roots: Collection[str],
    frame: Frame,
    inputs: Mapping[str, Value],
    tensors: Mapping[str, tf.Tensor],
) -> dict[str, Value]:
    """The values of the roots, given those of the streams and of the stored nodes."""
    nodes = {node.name: node for stage in stages for node in stage}
    shared, values = {*roots, *crossing(stages)}, dict(inputs)
    for stage in stages:
        node = stage[0]
        if is_loop(stage):
            values |= Loop(stage, nodes, shared, frame).run(values)
        elif node.op in STORED:
            values[node.name] = tf.reshape(tensors[node.name], [1, *node.known_shape])
        elif node.op != "input":
            site = Site(node, tuple(nodes[name] for name in node.inputs), frame)
            values[node.name] = find_lowering(node.op)(site, [values[name] for name in node.inputs])
    return {name: values[name] for name in roots}
