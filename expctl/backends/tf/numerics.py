"""The types that a precision stands for, and products in 16 bits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from expctl.backends.tf.devices import half_type
from expctl.core.settings import Precision, stored_type

Bilinear = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_SCALED_EXPONENT = -4.0
"""Leaves float16 room for sums over a million rows above, and 20 bits below."""


@dataclass(frozen=True)
class Numerics:
    dtype: tf.DType
    half: tf.DType | None = None
    """The type of matrix products and convolutions, if it is not `dtype`."""
    threads: int = 1
    """How many of its kernels a minibatch, or a shard of one, can run side by side."""

    @classmethod
    def of(cls, precision: Precision) -> "Numerics":
        return cls(
            tf.as_dtype(stored_type(precision)), half_type() if precision == "mixed" else None
        )

    def product(self, bilinear: Bilinear, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        if self.half is None:
            return bilinear(a, b)
        if self.half == tf.float16:
            return _scaled_product(bilinear, a, b)
        return tf.cast(bilinear(tf.cast(a, self.half), tf.cast(b, self.half)), self.dtype)


def _scaled_product(bilinear: Bilinear, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Loss scaling for float16, whose small gradients would round to 0; bfloat16 needs none.

    Each product scales its own incoming gradient by a power of two, so no step is ever skipped and
    there is no state to keep.
    """

    def forward(a: tf.Tensor, b: tf.Tensor) -> Any:
        halves = [tf.cast(a, tf.float16), tf.cast(b, tf.float16)]
        result = bilinear(*halves)

        def backward(gradient: tf.Tensor) -> list[tf.Tensor]:
            largest = tf.maximum(tf.reduce_max(tf.abs(gradient)), 1e-30)
            scale = 2 ** (_SCALED_EXPONENT - tf.math.ceil(tf.math.log(largest) / tf.math.log(2.0)))
            scaled = tf.gradients(result, halves, tf.cast(gradient * scale, tf.float16))
            return [tf.cast(each, a.dtype) / scale for each in scaled]

        return tf.cast(result, a.dtype), backward

    return tf.custom_gradient(forward)(a, b)
