"""A minibatch as the sum of its shards, each a function of its own on some of the records."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.step import StepState
from expctl.backends.tf.feeds import Tensors
from expctl.backends.tf.optimizers.chunks import entry
from expctl.backends.tf.private import unordered


def in_shards(
    shards: int,
    minibatch: Callable[..., Any],
    nothing: Callable[[], Any],
    state: StepState,
    chunk: Tensors,
    number: tf.Tensor,
    update: tf.Tensor,
) -> Any:
    """All that `minibatch` gives, added in the order of the shards, whichever ends first.

    A minibatch may have fewer records than shards, and `nothing` gives the zeros of the others.
    """
    first, stop = entry(chunk, "bounds", number), entry(chunk, "bounds", number + 1)
    cuts = [first, *tf.unstack(first + _even_cuts(shards, chunk, first, stop)), stop]

    def shard(begin: tf.Tensor, end: tf.Tensor) -> Any:
        bounds = tf.clip_by_value(chunk["bounds"], begin, end)
        return minibatch(state, chunk | {"bounds": bounds}, number, update)

    with unordered():
        parts = [tf.cond(a < b, partial(shard, a, b), nothing) for a, b in pairwise(cuts)]
    return tf.nest.map_structure(lambda *xs: sum(xs[1:], xs[0]), *parts)


def _even_cuts(shards: int, chunk: Tensors, first: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
    """The records before each shard but the first, so that all have about as many samples."""
    offsets = [x[first : stop + 1] for name, x in chunk.items() if name.startswith("offsets ")]
    before = tf.cast(sum(offsets, tf.range(stop - first + 1)), tf.float64)
    shares = before[0] + (before[-1] - before[0]) * np.arange(1, shards) / shards
    return tf.searchsorted((before[:-1] + before[1:]) / 2, shares, side="right")
