"""Arithmetic whose gradient knows, when it is traced, along which axes each operand is repeated.

TensorFlow finds that out at run time if the number of rows varies, with seven more kernels for each
operation. In a loop's step they take longer than the arithmetic.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site

_Rule = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]

_RULES: dict[str, _Rule] = {
    "AddV2": lambda g, _a, _b: (g, g),
    "Sub": lambda g, _a, _b: (g, -g),
    "Mul": lambda g, a, b: (g * b, g * a),
}
"""By kernel, the gradients of a and b from the result's, before they are summed."""


def _summed_to(gradient: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    if not x.shape.rank:
        return tf.reduce_sum(gradient)
    axes = [axis for axis, size in enumerate(x.shape) if size == 1 != gradient.shape[axis]]
    return tf.reduce_sum(gradient, axes, keepdims=True) if axes else gradient


def _registered(kernel: str, rule: _Rule) -> str:
    def backward(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor]:
        gradient = tf.convert_to_tensor(gradient)
        gradient.set_shape(op.outputs[0].shape)
        return list(map(_summed_to, rule(gradient, *op.inputs), op.inputs))

    tf.RegisterGradient(name := f"Expctl{kernel}")(backward)
    return name


_GRADIENTS = {kernel: _registered(kernel, rule) for kernel, rule in _RULES.items()}


def known_broadcasts(site: Site, operands: Sequence[tf.Tensor]) -> Any:
    """A block of arithmetic on numbers and on a node's operands, which have its rank or none."""
    sure = all(
        node.axis or x.shape.is_fully_defined()
        for node, x in zip(site.inputs, operands, strict=True)
    )
    if site.frame.differentiated and not site.frame.compiled and sure:
        return tf.compat.v1.get_default_graph().gradient_override_map(_GRADIENTS)
    return nullcontext()
