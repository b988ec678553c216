"""A chunk: the data and the numbers of some consecutive updates, on the device."""

from dataclasses import dataclass, field, replace

import numpy as np
import tensorflow as tf

from expctl.backends.tf.devices import on_device
from expctl.backends.tf.feeds import (
    Feed,
    Span,
    Tensors,
    feed_arrays,
    feed_specs,
    filled,
    filled_arrays,
    needs_of,
    open_feeds,
)
from expctl.backends.tf.frame import Frame, Training, Windows
from expctl.backends.tf.layouts.capacity import Capacity
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.sharing import Sharing
from expctl.backends.tf.values import Value
from expctl.core.randomness import keys_for
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches
from expctl.data.dataset import DataSet, Variation


@dataclass(frozen=True)
class Updates:
    """Update u sums minibatches bounds[u] to bounds[u + 1], none of which is empty."""

    minibatches: Minibatches
    bounds: Array
    numbers: Array
    """[update, number]: what the chains take, end to end."""
    starts: Array
    """The samples seen before each update."""
    dropout: Array
    """The dropout rate of each minibatch."""


@dataclass(frozen=True)
class Chunk:
    """Some `Updates` with their records, as one call of the step takes them."""

    tensors: Tensors
    capacity: Capacity | None
    """In a step of fixed size, what each minibatch is filled up to."""
    minibatches: int
    updates: Array
    numbers: Array
    update_keys: Array
    sharing: Sharing = field(default_factory=Sharing)


@dataclass(frozen=True)
class ChunkLayout:
    """The tensors of a chunk: how they are packed on the host, and opened within the step."""

    feeds: tuple[Feed, ...]
    dtype: str
    numbers: int
    """How many an update takes."""
    fixed: bool
    """Whether every array is filled up to one size, so that XLA compiles the loop only once."""
    windowed: bool

    def specs(self) -> dict[str, tf.TensorSpec]:
        specs = feed_specs(self.feeds) | {
            "count": tf.TensorSpec([], tf.int32),
            "bounds": tf.TensorSpec([None], tf.int32),
            "updates": tf.TensorSpec([None], tf.int32),
            "record keys": tf.TensorSpec([None], tf.uint32),
            "update keys": tf.TensorSpec([None], tf.uint32),
            "dropout": tf.TensorSpec([None], self.dtype),
            "numbers": tf.TensorSpec([None, self.numbers], self.dtype),
        }
        specs |= {"shapes": tf.TensorSpec([None], tf.int32)} if self._chooses else {}
        return specs | ({"windows": tf.TensorSpec([None, 4], tf.int32)} if self.windowed else {})

    @property
    def _chooses(self) -> bool:
        """Whether a chunk says which of its capacity's `choices` each minibatch takes."""
        return self.fixed and any(feed.axis for feed in self.feeds)

    def without_records(self, updates: Updates, seed: int) -> Chunk:
        """A chunk that is enough to apply the updates, from totals that were computed elsewhere."""
        with np.errstate(over="ignore"):  # A rate beyond float's range is reported as divergence.
            numbers = updates.numbers.astype(self.dtype)
        keys = keys_for(seed, "update", updates.starts)
        return Chunk({}, None, 0, updates.bounds, numbers, keys)

    def pack(
        self, data: DataSet, updates: Updates, seed: int, capacity: Capacity | None, most: int
    ) -> Chunk:
        """Fetch the records. With a capacity, there is room for `most` minibatches of it."""
        minibatches = updates.minibatches
        batch = data.take(minibatches.records, Variation(seed, minibatches.places))
        arrays = {}
        if minibatches.windows is not None:
            every, (begins, ends, *_) = np.arange(len(minibatches.records)), minibatches.windows.T
            batch = {name: column.windows(every, begins, ends) for name, column in batch.items()}
            arrays["windows"] = minibatches.windows.astype(np.int32)
        arrays["record keys"] = keys_for(seed, "record", minibatches.places)
        sizes = dict.fromkeys(arrays, most * capacity.records if capacity else 0)
        bare = self.without_records(updates, seed)
        arrays |= {
            "count": np.array(len(bare.update_keys), np.int32),
            "bounds": minibatches.bounds.astype(np.int32),
            "updates": updates.bounds.astype(np.int32),
            "update keys": bare.update_keys,
            "dropout": updates.dropout.astype(self.dtype),
            "numbers": bare.numbers,
        }
        if capacity:
            sizes |= dict.fromkeys(["bounds", "updates"], most + 1)
            # XLA would hoist a lone row out of the loop, and round otherwise than in other chunks.
            sizes |= dict.fromkeys(["update keys", "dropout", "numbers"], max(most, 2))
            if self._chooses:
                needs = needs_of(self.feeds, batch, minibatches.bounds)
                arrays["shapes"], sizes["shapes"] = capacity.choose(needs), most
            arrays |= {name: filled(arrays[name], size) for name, size in sizes.items()}
            arrays |= filled_arrays(self.feeds, batch, capacity, most)
        else:
            arrays |= feed_arrays(self.feeds, batch)
        tensors = on_device(arrays)
        return replace(bare, tensors=tensors, capacity=capacity, minibatches=len(minibatches))

    def open(
        self,
        chunk: Tensors,
        minibatch: tf.Tensor,
        update: tf.Tensor,
        capacity: Capacity | None,
        numerics: Numerics,
        carried: Tensors,
    ) -> tuple[Frame, dict[str, Value]]:
        """Within a traced function, the frame and the streams of one minibatch."""
        span = Span(
            entry(chunk, "bounds", minibatch), entry(chunk, "bounds", minibatch + 1), capacity
        )
        frame, inputs = open_feeds(self.feeds, chunk, span, numerics)
        frame.differentiated, keys = True, span.of(chunk["record keys"])
        frame.training = Training(
            keys, entry(chunk, "update keys", update), entry(chunk, "dropout", minibatch)
        )
        if self.windowed:
            begins, _, continues, slots = tf.unstack(span.of(chunk["windows"]), axis=1)
            frame.windows = Windows(begins, continues > 0, slots, carried)
        return frame, inputs


def entry(chunk: Tensors, name: str, index: tf.Tensor) -> tf.Tensor:
    """One row of a chunk's tensor. XLA would compile a slice again for each index."""
    if (x := chunk[name]).dtype == tf.uint32:  # A GPU gathers no unsigned numbers.
        return tf.bitcast(tf.gather(tf.bitcast(x, tf.int32), index), tf.uint32)
    return tf.gather(x, index)
