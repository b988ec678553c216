"""The types that a precision stands for, and products in 16 bits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from expctl.backends.tf.devices import half_type
from expctl.backends.tf.values import pad_rows
from expctl.core.settings import Precision, stored_type

Bilinear = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_SCALED_EXPONENT = -4.0
"""Leaves float16 room for sums over a million rows above, and 20 bits below."""


@dataclass(frozen=True)
class Numerics:
    dtype: tf.DType
    half: tf.DType | None = None
    """The type of matrix products and convolutions, if it is not `dtype`."""
    shards: int = 1
    """Into how many parts a convolution's images are cut, to be computed side by side."""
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

    def slid(self, bilinear: Bilinear, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """The `product` of images and a kernel, shard by shard."""
        if self.shards == 1:
            return self.product(bilinear, images, kernel)
        # oneDNN fails without an image. A pad of nothing, and a slice of everything, copy nothing.
        count = tf.shape(images)[0]
        enough = tf.maximum(count, self.shards)
        padded = tf.ensure_shape(pad_rows(images, 0, enough - count), [None, *images.shape[1:]])
        parts = tf.split(padded, (enough + tf.range(self.shards)) // self.shards, num=self.shards)
        parts = [tf.ensure_shape(part, padded.shape) for part in parts]
        joined = tf.concat([self.product(bilinear, part, kernel) for part in parts], 0)
        return tf.ensure_shape(tf.slice(joined, [0] * 4, [count, -1, -1, -1]), joined.shape)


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
