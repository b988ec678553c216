"""Criteria that align one sequence with another."""

from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.ops.criteria import classes_of, columns_of
from expctl.backends.tf.values import Value, dense, take

_IMPOSSIBLE = -1e30
"""Stands for log 0, whose gradients would not be numbers."""


@lowering(sparse=True)
def ctc(site: Site, labels: Value, z: Value, blank: int) -> tf.Tensor:
    """Graves's forward algorithm, over the labels with a blank before, between and after them."""
    text, frames = site.layout_of(0), site.layout_of(1)
    blank %= site.inputs[1].size
    places = tf.range(2 * text.longest + 1)
    is_label = tf.equal(places % 2, 1) & (places < 2 * text.lengths[:, None])
    states = take(
        classes_of(labels), text.row(tf.range(text.records)[:, None], places // 2), is_label
    )
    states = tf.where(is_label, states, blank)
    may_skip = is_label & tf.not_equal(states, tf.pad(states, [(0, 0), (2, 0)])[:, :-2])
    with _fitting(site, classes_of(labels), blank):
        logs = tf.nn.log_softmax(dense(z))
    emitted = frames.padded(columns_of(logs, frames.spread(states)))

    def advance(alpha: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        time, emission = step
        moved = tf.pad(alpha, [(0, 0), (2, 0)], constant_values=_IMPOSSIBLE)
        ways = [alpha, moved[:, 1:-1], tf.where(may_skip, moved[:, :-2], _IMPOSSIBLE)]
        reached = tf.reduce_logsumexp(tf.stack(ways), 0) + emission
        return tf.ensure_shape(
            tf.where(time < frames.lengths[:, None], reached, alpha), alpha.shape
        )

    start = tf.where(tf.equal(places, 0), tf.zeros_like(states, site.dtype), _IMPOSSIBLE)
    alpha = tf.foldl(advance, (tf.range(frames.longest), tf.transpose(emitted, [1, 0, 2])), start)
    last = 2 * text.lengths[:, None]
    finished = tf.where(tf.equal(places, last) | tf.equal(places, last - 1), alpha, _IMPOSSIBLE)
    return -tf.reduce_logsumexp(finished, 1)


def _fitting(site: Site, classes: tf.Tensor, blank: int) -> Any:
    """A block of ops that fail unless every sequence of labels has an alignment."""
    text, steps = site.layout_of(0), site.layout_of(1).lengths
    repeated = (text.position > 0) & tf.equal(classes, text.shifted(classes, -1))
    needed = text.lengths + text.sum(tf.cast(repeated, tf.int32))
    worst = tf.argmax(tf.cast(needed - steps, site.dtype))
    with site.require(
        tf.not_equal(classes, blank), f"the labels of ctc hold class {blank}, which is its blank"
    ):
        return site.require(
            needed <= steps,
            "ctc cannot fit labels that need",
            tf.gather(needed, worst),
            "steps (one each, and a blank between equal ones) into the",
            tf.gather(steps, worst),
            "steps of their scores; give the scores more steps, or leave such records out",
        )


@lowering(sparse=True, aligned=False)
def edit_distance_error(
    site: Site, labels: Value, z: Value, collapse: bool, ignore: tuple[int, ...]
) -> tf.Tensor:
    text, frames = site.layout_of(0), site.layout_of(1)
    ignored = tf.constant([index % site.inputs[1].size for index in ignore], tf.int32)
    truth, guess = classes_of(labels), classes_of(z)
    keep_truth, keep_guess = (
        ~tf.reduce_any(tf.equal(x[:, None], ignored), 1) for x in (truth, guess)
    )
    if collapse:
        keep_guess &= tf.equal(frames.position, 0) | tf.not_equal(guess, frames.shifted(guess, -1))
    sides = (frames, guess, keep_guess), (text, truth, keep_truth)
    if site.frame.compiled:
        edits = _edits(*(layout.padded(tf.where(kept, x + 1, 0)) for layout, x, kept in sides))
    else:
        edits = tf.edit_distance(*(_kept(*side) for side in sides), normalize=False)
    edits, counted = tf.cast(tf.reshape(edits, [-1]), site.dtype), tf.cast(keep_truth, site.dtype)
    lengths = text.sum(counted)
    real = site.frame.mask_of(site.node.axis)
    site.frame.counted[site.node.name] = counted if real is None else counted * real
    # A sequence without labels has no sample to bear its insertions.
    alone = tf.where(lengths < 1, edits, 0) * (1 if real is None else site.frame.mask)
    site.frame.uncounted[site.node.name] = tf.reduce_sum(alone)
    per_label = tf.math.divide_no_nan(edits, lengths)
    return tf.stop_gradient(text.spread(per_label) * counted)


def _edits(guess: tf.Tensor, truth: tf.Tensor) -> tf.Tensor:
    """Each record's Levenshtein distance, between rows of classes from 1 in which 0 is a gap."""
    deleted = tf.pad(tf.cumsum(tf.minimum(truth, 1), 1), [(0, 0), (1, 0)])

    def advance(step: tf.Tensor, before: tf.Tensor) -> Any:
        """From the distances to each beginning of the truth, to those with one more guess."""
        guessed = tf.gather(guess, step, axis=1)[:, None]
        replaced = before[:, :-1] + tf.cast(tf.not_equal(truth, guessed), tf.int32)
        least = tf.concat([before[:, :1] + 1, tf.minimum(before[:, 1:] + 1, replaced)], 1) - deleted
        for reach in (2**n for n in range(truth.shape[1].bit_length())):
            earlier = tf.concat([least[:, :reach], least[:, :-reach]], 1)
            least = tf.minimum(least, earlier)
        return step + 1, tf.where(guessed > 0, least + deleted, before)

    return tf.while_loop(lambda step, _: step < guess.shape[1], advance, (0, deleted))[1][:, -1]


def _kept(layout: Layout, classes: tf.Tensor, keep: tf.Tensor) -> tf.SparseTensor:
    """The classes that are kept, as [records, steps] with no gaps between a record's steps."""
    kept = tf.cast(layout.padded(tf.cast(keep, tf.int32)), tf.int64)
    places = tf.where(kept > 0)
    steps = tf.gather_nd(tf.cumsum(kept, 1, exclusive=True), places)
    values = tf.gather_nd(layout.padded(classes), places)
    shape = tf.cast([layout.records, layout.longest + 1], tf.int64)
    return tf.SparseTensor(tf.stack([places[:, 0], steps], 1), values, shape)
