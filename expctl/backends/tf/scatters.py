"""Sums into rows, and gathers whose gradients are such sums, for programs that may not scatter.

To repeat bit for bit, XLA gives a GPU a scatter as a loop over its rows. Within `avoided`, the same
sums are a product or a sort and a scan, which add in a fixed order and on all cores.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import nan
from typing import Any

import tensorflow as tf

_AVOIDED = ContextVar("scatters avoided", default=False)
_MULTIPLIED_UP_TO = 1024
"""A gradient for so few rows is one product with a one-hot matrix."""


@contextmanager
def avoided(avoid: bool) -> Iterator[None]:
    """The block in which a function is traced. Its shapes must be fixed."""
    token = _AVOIDED.set(avoid)
    try:
        yield
    finally:
        _AVOIDED.reset(token)


def gather(x: tf.Tensor, indices: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """`tf.gather`. Along another axis than the first, the indices are a vector."""
    if not (_AVOIDED.get() and x.dtype.is_floating):
        return tf.gather(x, indices, axis=axis)
    if axis:
        swap = [axis, *range(1, axis), 0, *range(axis + 1, x.shape.rank)]
        return tf.transpose(gather(tf.transpose(x, swap), indices), swap)
    count, flat = x.shape[0], tf.reshape(indices, [-1])

    def backward(gradient: tf.Tensor) -> tf.Tensor:
        terms = tf.reshape(gradient, [-1, x.shape[1:].num_elements()])
        summed = _multiplied_sum if count <= _MULTIPLIED_UP_TO else _sorted_sum
        return tf.reshape(summed(terms, flat, count), x.shape)

    return with_gradient(x, lambda x: tf.gather(x, indices), backward)


def segment_sum(x: tf.Tensor, segments: tf.Tensor, count: tf.Tensor | int) -> tf.Tensor:
    """`tf.math.unsorted_segment_sum`, which drops the rows of segment −1."""
    if not _AVOIDED.get():
        return tf.math.unsorted_segment_sum(x, segments, count)
    flat = tf.reshape(segments, [-1])
    return with_gradient(
        tf.reshape(x, [-1, *x.shape[segments.shape.rank :]]),
        lambda terms: _sorted_sum(terms, flat, count),
        lambda gradient: zeroed(tf.gather(gradient, tf.maximum(flat, 0)), flat >= 0),
    )


def with_gradient(
    x: tf.Tensor,
    forward: Callable[[tf.Tensor], tf.Tensor],
    backward: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """forward(x), whose gradient goes through `backward`."""

    def both(x: tf.Tensor) -> Any:
        return forward(x), lambda gradient: backward(tf.convert_to_tensor(gradient))

    return tf.custom_gradient(both)(x) if x.dtype.is_floating else forward(x)


def zeroed(x: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
    """x where `kept`, which has x's leading axes, is true; zeros elsewhere, whatever x is there."""
    return tf.where(_like(kept, x), x, tf.zeros([], x.dtype))


def running(
    combine: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    x: tf.Tensor,
    segments: tf.Tensor,
    longest: int,
) -> tf.Tensor:
    """Each row combined with the earlier ones of its segment, whose rows are adjacent.

    Each pass doubles the rows that a row has seen, as in Hillis and Steele's scan.
    """
    rows = tf.range(x.shape[0])

    def double(passes: tf.Tensor, x: tf.Tensor) -> Any:
        earlier = rows - tf.bitwise.left_shift(1, passes)
        source = tf.maximum(earlier, 0)
        alike = (earlier >= 0) & tf.equal(tf.gather(segments, source), segments)
        return passes + 1, tf.where(_like(alike, x), combine(tf.gather(x, source), x), x)

    needed = (longest - 1).bit_length()
    return tf.while_loop(lambda passes, _: passes < needed, double, (0, x))[1]


def _like(flags: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    for _ in range(x.shape.rank - flags.shape.rank):
        flags = tf.expand_dims(flags, -1)
    return flags


def _multiplied_sum(x: tf.Tensor, segments: tf.Tensor, count: int) -> tf.Tensor:
    """A row that is not finite spoils only its own segment, which may be one that is not used.

    In the product it would spoil them all, since 0 · ∞ is no number.
    """
    member = tf.equal(tf.range(count)[:, None], segments)
    finite = tf.reduce_all(tf.math.is_finite(x), 1)
    sums = tf.matmul(tf.cast(member, x.dtype), zeroed(x, finite))
    spoiled = tf.reduce_any(member & ~finite, 1, keepdims=True)
    return tf.where(spoiled, tf.constant(nan, x.dtype), sums)


def _sorted_sum(x: tf.Tensor, segments: tf.Tensor, count: int) -> tf.Tensor:
    negated, order = tf.math.top_k(-segments, x.shape[0])
    segments, wanted = -negated, tf.range(count)
    sums = running(tf.add, tf.gather(x, order), segments, x.shape[0])
    ends = _last_up_to(segments, wanted)
    return zeroed(tf.gather(sums, ends), tf.equal(tf.gather(segments, ends), wanted))


def _last_up_to(rising: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The last place that holds at most each value, or 0. XLA's own search compares all pairs."""
    last = rising.shape[0] - 1
    bits = last.bit_length()

    def halve(passes: tf.Tensor, found: tf.Tensor) -> Any:
        further = tf.minimum(found + tf.bitwise.left_shift(1, bits - 1 - passes), last)
        return passes + 1, tf.where(tf.gather(rising, further) <= values, further, found)

    return tf.while_loop(lambda passes, _: passes < bits, halve, (0, tf.zeros_like(values)))[1]
