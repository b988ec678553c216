"""From prepared nodes to TensorFlow ops."""

from collections.abc import Collection, Mapping, Sequence

import tensorflow as tf

import expctl.backends.tf.ops  # noqa: F401
from expctl.backends.tf.frame import Frame, Site, find_lowering
from expctl.backends.tf.loops.recurrence import Recurrence
from expctl.backends.tf.values import Value
from expctl.graph.loops import Loop, nodes_and_loops
from expctl.graph.node import Node
from expctl.graph.ops.elementwise import add, divide, identity, multiply, negative, subtract


def lower(
    stages: Sequence[Sequence[Node]],
    roots: Collection[str],
    frame: Frame,
    inputs: Mapping[str, Value],
    tensors: Mapping[str, tf.Tensor],
) -> dict[str, Value]:
    """The values of the roots, given those of the streams and of the stored nodes."""
    nodes = {node.name: node for stage in stages for node in stage}
    values = dict(inputs)
    for each in nodes_and_loops(stages, roots):
        if isinstance(each, Loop):
            values |= Recurrence(each, nodes, frame).run(values)
        elif each.is_stored:
            values[each.name] = tf.reshape(tensors[each.name], [1, *each.known_shape])
        elif not each.is_input:
            site = Site(each, tuple(nodes[name] for name in each.inputs), frame)
            operands = [values[name] for name in each.inputs]
            values[each.name] = find_lowering(each.definition)(site, operands)
            _count_as_inputs(site)
            _keep_uncounted(site, values)
    return {name: values[name] for name in roots}


def _count_as_inputs(site: Site) -> None:
    """A row that is no sample of an input is none of what is computed from it."""
    node, counted = site.node, site.frame.counted
    for x in site.inputs:
        if x.name in counted and x.axis == node.axis:
            counted[node.name] = counted[x.name] * counted.get(node.name, 1)


def _keep_uncounted(site: Site, values: Mapping[str, Value]) -> None:
    """What a sum has beyond its samples goes through arithmetic, as in `100 - 100 * error`."""
    node, uncounted = site.node, site.frame.uncounted
    if node.size != 1 or not uncounted.keys() & node.inputs:
        return
    scales = node.is_a(multiply) or (node.is_a(divide) and node.inputs[0] in uncounted)
    if node.is_a(identity, negative, add, subtract):
        parts = [uncounted.get(name, site.constant(0)) for name in node.inputs]
    elif scales and any(x.axis is None for x in site.inputs):
        parts = [uncounted.get(name, values[name]) for name in node.inputs]
    else:
        return
    rows = [tf.reshape(part, [1]) for part in parts]
    uncounted[node.name] = tf.reshape(find_lowering(node.definition).body(site, *rows), [])
