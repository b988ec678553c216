"""Ops on each element."""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.values import Value, map_rows, shaped, with_rank


def _log_add_exp(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    top = tf.stop_gradient(tf.maximum(a, b))
    return top + tf.math.log(tf.exp(a - top) + tf.exp(b - top))


def _compared(test: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda a, b: tf.cast(test(a, b), a.dtype)


_FUNCTIONS: dict[str, Callable[..., tf.Tensor]] = {
    "abs": tf.abs,
    "exp": tf.exp,
    "log": tf.math.log,
    "sqrt": tf.sqrt,
    "square": tf.square,
    "reciprocal": tf.math.reciprocal,
    "floor": tf.floor,
    "ceil": tf.math.ceil,
    "sin": tf.sin,
    "cos": tf.cos,
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
    "relu": tf.nn.relu,
    "elu": tf.nn.elu,
    "selu": tf.nn.selu,
    "gelu": lambda x: x * 0.5 * tf.math.erfc(x * -sqrt(0.5)),
    "softplus": tf.math.softplus,
    "swish": lambda x: x * tf.sigmoid(x),
    "negative": tf.negative,
    "leaky_relu": lambda x, alpha: tf.where(x > 0, x, x * alpha),
    "minimum": tf.minimum,
    "maximum": tf.maximum,
    "log_add_exp": _log_add_exp,
    "subtract": tf.subtract,
    "multiply": tf.multiply,
    "divide": tf.divide,
    "power": tf.pow,
    "less": _compared(tf.less),
    "less_equal": _compared(tf.less_equal),
    "greater": _compared(tf.greater),
    "greater_equal": _compared(tf.greater_equal),
    "equal": _compared(tf.equal),
    "not_equal": _compared(tf.not_equal),
    "clip": lambda x, low, high: tf.minimum(tf.maximum(x, low), high),
    "where": lambda condition, a, b: tf.where(tf.not_equal(condition, 0), a, b),
}


@lowering(*_FUNCTIONS)
def elementwise(site: Site, *xs: tf.Tensor, **attrs: Any) -> tf.Tensor:
    rank = len(site.node.known_shape)
    return _FUNCTIONS[site.node.op](*(with_rank(x, rank) for x in xs), **attrs)


@lowering()
def add(site: Site, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    shape, (left, right) = site.node.known_shape, site.inputs
    if shape and left.shape == shape and right.shape == shape[-1:] and right.axis is None:
        return tf.nn.bias_add(a, tf.reshape(b, shape[-1:]))
    return with_rank(a, len(shape)) + with_rank(b, len(shape))


@lowering()
def constant(site: Site, value: Any) -> tf.Tensor:
    return shaped(site.constant(np.array([value], np.float64)), site.node.known_shape)


@lowering(sparse=True)
def identity(_site: Site, x: Value) -> Value:
    return x


@lowering(sparse=True)
def stop_gradient(_site: Site, x: Value) -> Value:
    return map_rows(tf.stop_gradient, x)
