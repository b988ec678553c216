"""Ops on each element."""

from collections.abc import Callable
from math import log, pi, sqrt
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.ops.broadcasts import known_broadcasts
from expctl.backends.tf.values import Value, map_rows, shaped, with_rank
from expctl.graph.functions import Op
from expctl.graph.ops import elementwise as ops


def _log_add_exp(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    top = tf.stop_gradient(tf.maximum(a, b))
    return top + tf.math.log(tf.exp(a - top) + tf.exp(b - top))


def _gelu(x: tf.Tensor, approximate: bool) -> tf.Tensor:
    if approximate:  # (1 + tanh(y)) / 2 is sigmoid(2y).
        return x * tf.sigmoid(x * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * tf.square(x)))
    return tf.custom_gradient(_exact_gelu)(x)


def _exact_gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """x Φ(x), and its gradient Φ(x) + x φ(x) in half the passes that TensorFlow would take."""
    scaled = x * sqrt(0.5)
    below = 0.5 + 0.5 * tf.math.erf(scaled)

    def backward(gradient: tf.Tensor) -> tf.Tensor:
        return gradient * (below + x * tf.exp(-log(2 * pi) / 2 - tf.square(scaled)))

    return x * below, backward


def _compared(test: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda a, b: tf.cast(test(a, b), a.dtype)


_FUNCTIONS: dict[Op, Callable[..., tf.Tensor]] = {
    ops.abs: tf.abs,
    ops.exp: tf.exp,
    ops.log: tf.math.log,
    ops.sqrt: tf.sqrt,
    ops.square: tf.square,
    ops.reciprocal: tf.math.reciprocal,
    ops.floor: tf.floor,
    ops.ceil: tf.math.ceil,
    ops.sin: tf.sin,
    ops.cos: tf.cos,
    ops.tanh: tf.tanh,
    ops.sigmoid: tf.sigmoid,
    ops.relu: tf.nn.relu,
    ops.elu: tf.nn.elu,
    ops.selu: tf.nn.selu,
    ops.erf: tf.math.erf,
    ops.gelu: _gelu,
    ops.softplus: tf.math.softplus,
    ops.swish: lambda x: x * tf.sigmoid(x),
    ops.negative: tf.negative,
    ops.leaky_relu: lambda x, alpha: tf.where(x > 0, x, x * alpha),
    ops.minimum: tf.minimum,
    ops.maximum: tf.maximum,
    ops.log_add_exp: _log_add_exp,
    ops.subtract: tf.subtract,
    ops.multiply: tf.multiply,
    ops.divide: tf.divide,
    ops.power: tf.pow,
    ops.less: _compared(tf.less),
    ops.less_equal: _compared(tf.less_equal),
    ops.greater: _compared(tf.greater),
    ops.greater_equal: _compared(tf.greater_equal),
    ops.equal: _compared(tf.equal),
    ops.not_equal: _compared(tf.not_equal),
    ops.clip: lambda x, low, high: tf.minimum(tf.maximum(x, low), high),
    ops.where: lambda condition, a, b: tf.where(tf.not_equal(condition, 0), a, b),
}


@lowering(*_FUNCTIONS)
def elementwise(site: Site, *xs: tf.Tensor, **attrs: Any) -> tf.Tensor:
    rank = len(site.node.known_shape)
    operands = [with_rank(x, rank) for x in xs]
    with known_broadcasts(site, operands):
        return _FUNCTIONS[site.node.definition](*operands, **attrs)


@lowering()
def add(site: Site, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    shape, (left, right) = site.node.known_shape, site.inputs
    if shape and left.shape == shape and right.shape == shape[-1:] and right.axis is None:
        return tf.nn.bias_add(a, tf.reshape(b, shape[-1:]))
    # Grappler would take a constant of [1, 1] for a matrix, and move a bias onto it.
    a, b = (
        tf.reshape(x, [])
        if given.axis is None and given.size == 1 < site.node.size
        else with_rank(x, len(shape))
        for x, given in ((a, left), (b, right))
    )
    with known_broadcasts(site, [a, b]):
        return a + b


@lowering()
def constant(site: Site, value: Any) -> tf.Tensor:
    return shaped(site.constant(np.array([value], np.float64)), site.node.known_shape)


@lowering(sparse=True)
def identity(_site: Site, x: Value) -> Value:
    return x


@lowering(sparse=True)
def stop_gradient(_site: Site, x: Value) -> Value:
    return map_rows(tf.stop_gradient, x)
