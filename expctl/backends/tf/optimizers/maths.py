"""`optim.base.Maths` in TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import tensorflow as tf

from expctl.core.randomness import key
from expctl.optim.base import Tensor


@dataclass(frozen=True)
class TensorMaths:
    """The functions for one update of one parameter. A Python number takes the weight's type."""

    dtype: tf.DType
    parameter: str
    update_key: tf.Tensor

    def _typed(self, *values: Tensor) -> list[tf.Tensor]:
        return list(map(partial(tf.convert_to_tensor, dtype=self.dtype), values))

    def square(self, x: Tensor) -> Tensor:
        return tf.square(*self._typed(x))

    def sqrt(self, x: Tensor) -> Tensor:
        return tf.sqrt(*self._typed(x))

    def rsqrt(self, x: Tensor) -> Tensor:
        return tf.math.rsqrt(*self._typed(x))

    def exp(self, x: Tensor) -> Tensor:
        return tf.exp(*self._typed(x))

    def log(self, x: Tensor) -> Tensor:
        return tf.math.log(*self._typed(x))

    def sign(self, x: Tensor) -> Tensor:
        return tf.sign(*self._typed(x))

    def minimum(self, a: Tensor, b: Tensor) -> Tensor:
        return tf.minimum(*self._typed(a, b))

    def maximum(self, a: Tensor, b: Tensor) -> Tensor:
        return tf.maximum(*self._typed(a, b))

    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return tf.clip_by_value(*self._typed(x, low, high))

    def where(self, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return tf.where(condition, *self._typed(a, b))

    def sum(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return tf.reduce_sum(x, axis, keepdims)

    def mean(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return tf.reduce_mean(x, axis, keepdims)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(x, shape)

    def transpose(self, x: Tensor) -> Tensor:
        return tf.transpose(x)

    def normal(self, shape: Sequence[int]) -> Tensor:
        seed = tf.stack([tf.bitcast(self.update_key, tf.int32), key("noise", self.parameter) >> 33])
        return tf.random.stateless_normal(shape, seed, dtype=self.dtype, alg="philox")
