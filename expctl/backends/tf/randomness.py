"""Random numbers as a hash of what they are for, so that there is no generator state to save."""

from dataclasses import dataclass
from math import pi, prod

import numpy as np
import tensorflow as tf

from expctl.backends.tf.values import shaped
from expctl.core.randomness import generator
from expctl.core.streams import Shape

_BITS = 24
"""A float holds so many bits exactly."""


@dataclass(frozen=True)
class Seeds:
    """32 random bits for each record of a minibatch, and 32 for what depends on no record."""

    records: tf.Tensor
    shared: tf.Tensor


class Key:
    """The random numbers of one node. Each call draws new ones, for all of the node's rows.

    A number depends on the seed, the record, the step, the node and the element, and so neither on
    the minibatch nor on the rank.
    """

    def __init__(self, row_seeds: tf.Tensor, name: str, dtype: tf.DType) -> None:
        self._row_seeds, self._dtype = row_seeds, dtype
        self._elements = generator(0, "dropout", name)

    def uniform(self, shape: Shape) -> tf.Tensor:
        """Samples of this shape, of numbers from 0 to below 1."""
        return shaped(as_uniform(self.bits(prod(shape)), self._dtype), tuple(shape))

    def bits(self, count: int) -> tf.Tensor:
        """[rows, count] times 32 random bits."""
        elements = self._elements.integers(2**32, size=count, dtype=np.uint32)
        return _mixed(tf.bitwise.bitwise_xor(self._row_seeds[:, None], elements))

    def normal(self, shape: Shape) -> tf.Tensor:
        """Samples of this shape, of standard normal numbers, by Box and Muller's method."""
        radius = tf.sqrt(-2 * tf.math.log(1 - self.uniform(shape)))
        return radius * tf.cos(2 * pi * self.uniform(shape))


def as_uniform(bits: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    whole = tf.bitcast(tf.bitwise.right_shift(bits, 32 - _BITS), tf.int32)
    return tf.cast(whole, dtype) * 2.0**-_BITS


def step_seeds(record_seeds: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """32 bits for each step, from its record's bits and its number in the whole sequence."""
    return _mixed(tf.bitwise.bitwise_xor(record_seeds, _mixed(tf.cast(steps, tf.uint32))))


def _mixed(bits: tf.Tensor) -> tf.Tensor:
    """A hash of 32 bits, whose high bits depend on all of them."""
    bits *= np.uint32(0x9E3779B1)
    return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, 15)) * np.uint32(0x85EBCA6B)
