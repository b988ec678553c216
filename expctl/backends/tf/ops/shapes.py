"""Products, and ops that rearrange a sample."""

import builtins
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import tensorflow as tf

from expctl.backends.tf import scatters
from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.ops import fused
from expctl.backends.tf.ops.axes import row_axis
from expctl.backends.tf.values import Sparse, Value, dense, row_count, shaped, take
from expctl.core.streams import Shape
from expctl.graph.ops.contraction import LEADING, spelled_out
from expctl.graph.ops.shapes import Bounds

_DENSE_BELOW = 64
"""So few rows of a table are multiplied faster than they are looked up."""


def as_matrix(site: Site, weights: tf.Tensor) -> tf.Tensor:
    """The right side of a product, when it does not depend on the data."""
    return tf.reshape(weights, [site.inputs[1].known_shape[0], -1])


@lowering(sparse=True)
def matmul(site: Site, a: Value, b: Value) -> tf.Tensor:
    left, right = site.inputs
    inner, shape, product = right.known_shape[0], site.node.known_shape, site.frame.numerics.product
    if right.axis is not None:
        lhs = site.filled(shaped(dense(a), (left.size // inner, inner)))
        return shaped(
            product(tf.matmul, lhs, shaped(dense(b), (inner, right.size // inner))), shape
        )
    weights = as_matrix(site, dense(b))
    if isinstance(a, Sparse) and left.size == inner >= _DENSE_BELOW:
        return shaped(_looked_up(site, a, weights), shape)
    lhs = dense(a) if left.shape == (inner,) else tf.reshape(dense(a), [-1, inner])
    result = product(tf.matmul, lhs, weights)
    return shaped(result, shape) if left.size == inner else tf.reshape(result, [-1, *shape])


@lowering(fused.two_products, sparse=True)
def two_products(site: Site, x: Value, table: Value, weights: Value) -> tf.Tensor:
    table, weights = (tf.reshape(dense(m), m.shape[1:]) for m in (table, weights))
    times = partial(site.frame.numerics.product, tf.matmul)
    if not isinstance(x, Sparse):
        return times(times(x, table), weights)
    if site.frame.compiled or not x.is_one_hot:
        return times(_looked_up(site, x, table), weights)
    words, places = tf.unique(x.indices[:, 0])
    return tf.gather(times(tf.gather(table, words), weights), places) * x.values


def _looked_up(site: Site, a: Sparse, table: tf.Tensor) -> tf.Tensor:
    if a.is_one_hot:
        return take(table, a.indices[:, 0]) * a.values
    if site.frame.compiled:
        if a.indices.shape[1] * table.shape[1] > table.shape[0]:  # The dense rows are smaller.
            return tf.matmul(shaped(dense(a), (table.shape[0],)), table)
        return tf.reduce_sum(take(table, a.indices) * a.values[..., None], 1)
    used = tf.where(tf.not_equal(a.values, 0))
    terms = tf.gather(table, tf.gather_nd(a.indices, used)) * tf.gather_nd(a.values, used)[:, None]
    return tf.math.unsorted_segment_sum(terms, used[:, 0], row_count(a))


@lowering()
def einsum(site: Site, *xs: tf.Tensor, equation: str) -> tf.Tensor:
    terms, result = spelled_out(equation, [x.operand for x in site.inputs])
    row, operands = LEADING[0], list(xs)
    for index, x in enumerate(site.inputs):
        if x.axis is None and site.node.axis:
            operands[index] = tf.reshape(xs[index], x.known_shape)
        else:
            terms[index] = row + terms[index]
    summed = partial(tf.einsum, f"{','.join(terms)}->{row}{result}")
    return site.frame.numerics.product(summed, *operands) if len(xs) == 2 else summed(*operands)


@lowering()
def slice(_site: Site, x: tf.Tensor, bounds: tuple[Bounds, ...]) -> tf.Tensor:
    return x[:, *(each if isinstance(each, int) else builtins.slice(*each) for each in bounds)]


@lowering()
def pick(site: Site, x: tf.Tensor, indices: Shape, axis: int) -> tf.Tensor:
    """A reversal and an even repetition have cheaper gradients than a gather."""
    at = row_axis(x, axis)
    size, times = x.shape[at], len(indices) // x.shape[at]
    if indices == tuple(reversed(range(size))):
        return tf.reverse(x, [at])
    if indices == tuple(place for place in range(size) for _ in range(times)):
        flat = tf.reshape(x, [-1, prod(x.shape[at + 1 :])])
        return tf.reshape(tf.concat([flat] * times, 1), [x.shape[0] or -1, *site.node.known_shape])
    return scatters.gather(x, tf.constant(indices), at)


@lowering(fused.split)
def split(site: Site, x: tf.Tensor, sizes: Shape, part: int) -> tf.Tensor:
    key = (x.ref(), sizes)
    if key not in site.frame.splits:
        site.frame.splits[key] = tf.split(x, len(sizes) if len(set(sizes)) == 1 else sizes, axis=1)
    return site.frame.splits[key][part]


@lowering("reshape", "flatten", "squeeze", "expand_dims", sparse=True)
def reshape(site: Site, x: Value, **_attrs: Any) -> Value:
    shape = site.node.known_shape
    return replace(x, shape=shape) if isinstance(x, Sparse) else shaped(x, shape)


@lowering()
def transpose(_site: Site, x: tf.Tensor, perm: Shape | None) -> tf.Tensor:
    order = range(x.shape.rank - 1)[::-1] if perm is None else perm
    return tf.transpose(x, [0, *(row_axis(x, axis) for axis in order)])


@lowering()
def concat(site: Site, *xs: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.concat([site.filled(x) for x in xs], row_axis(xs[0], axis))


@lowering()
def pad(_site: Site, x: tf.Tensor, widths: tuple[tuple[int, int], ...]) -> tf.Tensor:
    return tf.pad(x, [(0, 0), *widths])


def _indices(site: Site, x: tf.Tensor, size: int) -> tf.Tensor:
    """Whole numbers, which must be from 0 to below `size`."""
    rounded = tf.stop_gradient(tf.round(x))
    inside = (rounded >= 0) & (rounded < size)
    low, high = tf.reduce_min(rounded), tf.reduce_max(rounded)
    worst = tf.cast(tf.clip_by_value(tf.where(low < 0, low, high), -2e9, 2e9), tf.int32)
    message = f"{site.node.op} takes indices from 0 to {size - 1}, but was given"
    with site.require(inside, message, worst):
        return tf.cast(tf.where(inside, rounded, 0), tf.int32)


@lowering()
def one_hot(site: Site, x: tf.Tensor, n: int) -> Value:
    indices = _indices(site, x, n)
    if site.inputs[0].size > 1 or site.node.axis is None:
        return tf.one_hot(indices, n, dtype=x.dtype)
    indices = shaped(indices, (1,))
    return Sparse(indices, tf.ones_like(indices, x.dtype), site.node.known_shape)


@lowering()
def gather(site: Site, table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    size, *entry = site.inputs[0].known_shape
    rows = shaped(_indices(site, site.filled(indices), size), (site.inputs[1].size,))
    if site.inputs[0].axis is not None:
        rows += size * tf.range(row_count(rows))[:, None]
    picked = take(tf.reshape(table, [-1, prod(entry)]), rows)
    return shaped(picked, site.node.known_shape)
