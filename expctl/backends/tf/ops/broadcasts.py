"""Arithmetic whose gradient knows, when it is traced, along which axes each operand is repeated.

TensorFlow finds that out at run time if the number of rows varies, with seven more kernels for each
operation. In a loop's step they take longer than the arithmetic.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site


def _summed(gradient: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """A gradient in the result's shape, summed over the axes along which x was repeated."""
    if not x.shape.rank:
        return tf.reduce_sum(gradient)
    axes = [axis for axis, size in enumerate(x.shape) if size == 1 != gradient.shape[axis]]
    return tf.reduce_sum(gradient, axes, keepdims=True) if axes else gradient


def _of_quotient(g: tf.Tensor, result: tf.Tensor, a: tf.Tensor, b: tf.Tensor) -> Any:
    divided = g / b
    return _summed(divided, a), -_summed(divided * result, b)


_RULES: dict[str, Callable[..., Any]] = {
    "AddV2": lambda g, _, a, b: (_summed(g, a), _summed(g, b)),
    "Sub": lambda g, _, a, b: (_summed(g, a), -_summed(g, b)),
    "Mul": lambda g, _, a, b: (_summed(g * b, a), _summed(g * a, b)),
    "RealDiv": _of_quotient,
}
"""By kernel, the gradients of a and b, from the result's gradient and the result."""


def _registered(kernel: str, rule: Callable[..., Any]) -> str:
    def backward(op: tf.Operation, gradient: tf.Tensor) -> Any:
        gradient = tf.convert_to_tensor(gradient)
        gradient.set_shape(op.outputs[0].shape)
        return rule(gradient, *op.outputs, *op.inputs)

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
