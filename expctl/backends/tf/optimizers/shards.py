"""A minibatch as the sum of its shards, each a function of its own on some of the records."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import tensorflow as tf

from expctl.backends.step import StepState
from expctl.backends.tf.feeds import Tensors
from expctl.backends.tf.optimizers.chunks import entry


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
    cuts = tf.unstack(first - (first - stop) * tf.range(shards + 1) // shards)

    def shard(begin: tf.Tensor, end: tf.Tensor) -> Any:
        bounds = tf.clip_by_value(chunk["bounds"], begin, end)
        return minibatch(state, chunk | {"bounds": bounds}, number, update)

    parts = [tf.cond(a < b, partial(shard, a, b), nothing) for a, b in pairwise(cuts)]
    return tf.nest.map_structure(lambda *xs: sum(xs[1:], xs[0]), *parts)
