"""Sums that add their terms in one order, whichever thread is first.

TensorFlow's kernel for several terms begins with the first whose memory no other kernel still
needs. From three terms on, the last bits of a sum then depend on the timing.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import tensorflow as tf

from expctl.backends.process import undo
from expctl.backends.tf.private import replace_uses

MERGING = "arithmetic_optimization"
"""The pass of TensorFlow's optimiser that turns (a + b) + c into one sum of three."""


def keep_sums_apart() -> None:
    """Turn that pass off, until the process is given back to its caller."""
    if (before := tf.config.optimizer.get_experimental_options().get(MERGING)) is not False:
        tf.config.optimizer.set_experimental_options({MERGING: False})
        undo.callback(tf.config.optimizer.set_experimental_options, {MERGING: before is not False})


def gradients_of(
    outputs: Any, sources: Sequence[tf.Tensor], incoming: Any = None
) -> list[tf.Tensor]:
    """`tf.gradients`, dense, and zeros for a source that the outputs do not depend on."""
    graph = tf.compat.v1.get_default_graph()
    earlier = len(graph.get_operations())
    found = [
        tf.zeros_like(x) if gradient is None else tf.identity(tf.convert_to_tensor(gradient))
        for x, gradient in zip(sources, tf.gradients(outputs, list(sources), incoming), strict=True)
    ]
    for op in graph.get_operations()[earlier:]:
        if op.type == "AddN" and len(op.inputs) > 2:
            replace_uses(op.outputs[0], reduce(lambda a, b: tf.add_n([a, b]), op.inputs))
    return found
