"""Criteria and metrics that compare one sample with another."""

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.ops import fused
from expctl.backends.tf.ops.axes import first_largest
from expctl.backends.tf.values import (
    Sparse,
    Value,
    dense,
    row_count,
    sample_axes,
    shaped,
    take,
    with_rank,
)

_ROUNDING = 1e-2
"""By so much a sum of probabilities may pass 1, after products in 16 bits."""


def _summed(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(x, sample_axes(x))


def _paired(site: Site, a: Value, b: Value) -> tuple[tf.Tensor, tf.Tensor]:
    first, second = site.inputs
    if first.size == second.size:
        return shaped(dense(a), second.known_shape), dense(b)
    shape = np.broadcast_shapes(first.known_shape, second.known_shape)
    ones = tf.ones([1, *shape], site.dtype)
    return with_rank(dense(a), len(shape)) * ones, with_rank(dense(b), len(shape)) * ones


def columns_of(x: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """x[row, columns[row, i]] for each row and i."""
    return take(tf.reshape(x, [-1]), columns + x.shape[1] * tf.range(row_count(x))[:, None])


def classes_of(labels: Value) -> tf.Tensor:
    """The position of each sample's largest label."""
    if isinstance(labels, Sparse) and labels.is_one_hot:
        return labels.indices[:, 0]
    flat = dense(labels)
    return first_largest(shaped(flat, (flat.shape[1:].num_elements(),)))


@lowering(sparse=True)
def cross_entropy_with_softmax(site: Site, labels: Value, z: Value) -> tf.Tensor:
    logs = tf.nn.log_softmax(site.filled(dense(z)))
    # XLA fuses a one-hot label into the sum and never builds it.
    if isinstance(labels, Sparse) and not (labels.is_one_hot and site.frame.compiled):
        return -_summed(
            labels.values * columns_of(shaped(logs, (site.inputs[1].size,)), labels.indices)
        )
    return -_summed(shaped(dense(labels), site.inputs[1].known_shape) * logs)


@lowering(sparse=True)
def classification_error(site: Site, labels: Value, z: Value, top_n: int) -> tf.Tensor:
    shape = site.inputs[1].known_shape
    z = shaped(dense(z), (site.inputs[1].size // shape[-1], shape[-1]))
    if z.shape[1] == 1:
        wanted = classes_of(labels)[:, None]
    else:
        wanted = first_largest(shaped(dense(labels), tuple(z.shape[1:])))
    if top_n == 1:
        return tf.reduce_mean(tf.cast(tf.not_equal(first_largest(z), wanted), site.dtype), 1)
    classes, wanted = tf.range(shape[-1]), wanted[..., None]
    own = tf.reduce_sum(tf.where(tf.equal(classes, wanted), z, 0), -1, keepdims=True)
    ahead = tf.reduce_sum(
        tf.cast((z > own) | (tf.equal(z, own) & (classes < wanted)), tf.int32), -1
    )
    return tf.reduce_mean(tf.cast(ahead >= top_n, site.dtype), 1)


@lowering()
def squared_error(site: Site, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return _summed(tf.math.squared_difference(*_paired(site, a, b)))


@lowering()
def binary_cross_entropy(site: Site, labels: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    labels, p = _paired(site, labels, p)
    tiny = np.finfo(site.dtype.as_numpy_dtype).tiny
    message = "binary_cross_entropy needs probabilities from 0 to 1; apply sigmoid to the scores"
    with site.require(~(tf.abs(p - 0.5) > 0.5 + _ROUNDING), message):
        yes, no = tf.math.log(tf.maximum(p, tiny)), tf.math.log(tf.maximum(1 - p, tiny))
    return -_summed(labels * yes + (1 - labels) * no)


@lowering(fused.sigmoid_loss)
def sigmoid_loss(site: Site, labels: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    labels, z = _paired(site, labels, z)
    return _summed(labels * tf.math.softplus(-z) + (1 - labels) * tf.math.softplus(z))


@lowering()
def cosine_similarity(site: Site, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    a, b = _paired(site, a, b)
    first, second = (_summed(tf.square(x)) for x in (a, b))
    inverse = [tf.math.rsqrt(tf.where(squares > 0, squares, 1)) for squares in (first, second)]
    return _summed(a * b) * inverse[0] * inverse[1]


@lowering(sparse=True)
def class_based_cross_entropy(
    site: Site, labels: Value, hidden: Value, weights: Value, scores: Value, word_classes: Value
) -> tf.Tensor:
    hidden, scores = site.filled(dense(hidden)), site.filled(dense(scores))
    table, count = tf.reshape(dense(weights), site.inputs[2].known_shape), scores.shape[1]
    class_of = tf.cast(tf.round(dense(word_classes)[0]), tf.int32)
    message = f"word_classes must be from 0 to {count - 1}, as class_scores has {count}"
    with site.require((class_of >= 0) & (class_of < count), message):
        class_of = tf.identity(class_of)
    words = classes_of(labels)
    classes = tf.gather(class_of, words)
    if site.frame.compiled:  # A fixed shape has room for every word.
        z = tf.matmul(hidden, table, transpose_b=True)
        rivals = tf.where(tf.equal(class_of, classes[:, None]), z, site.dtype.min)
        normaliser = tf.reduce_logsumexp(rivals, 1)
    else:
        normaliser = _within_class(table, hidden, class_of, classes, count)
    within = _summed(take(table, words) * hidden) - normaliser
    return -within - columns_of(tf.nn.log_softmax(scores), classes[:, None])[:, 0]


def _within_class(
    table: tf.Tensor, hidden: tf.Tensor, class_of: tf.Tensor, classes: tf.Tensor, count: int
) -> tf.Tensor:
    """The log-sum-exp of each sample's scores for the words of its class."""
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(class_of), class_of, count)
    # For each sample, the words of its class are laid out like the steps of a sequence.
    rivals = Packed(tf.gather(sizes, classes))
    starts = tf.gather(tf.cumsum(sizes, exclusive=True), tf.gather(classes, rivals.record))
    rival_words = tf.gather(tf.argsort(class_of, stable=True), starts + rivals.position)
    z = _summed(tf.gather(table, rival_words) * tf.gather(hidden, rivals.record))
    top = tf.stop_gradient(tf.math.unsorted_segment_max(z, rivals.record, rivals.records))
    return top + tf.math.log(rivals.sum(tf.exp(z - tf.gather(top, rivals.record))))
