"""A chunk: the data and the numbers of some consecutive updates, on the device."""

from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from expctl.backends.tf.devices import on_device
from expctl.backends.tf.feeds import Feed, Span, Tensors, feed_arrays, feed_specs, open_feeds
from expctl.backends.tf.frame import Frame, Training, Windows
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.sharing import Sharing
from expctl.backends.tf.values import Value
from expctl.core.randomness import keys_for
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches
from expctl.data.columns import aligned_empty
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
    fixed_rows: int | None
    """In a step of fixed size, the records that each minibatch is filled up to."""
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
        return specs | ({"windows": tf.TensorSpec([None, 4], tf.int32)} if self.windowed else {})

    def without_records(self, updates: Updates, seed: int) -> Chunk:
        """A chunk that is enough to apply the updates, from totals that were computed elsewhere."""
        with np.errstate(over="ignore"):  # A rate beyond float's range is reported as divergence.
            numbers = updates.numbers.astype(self.dtype)
        keys = keys_for(seed, "update", updates.starts)
        return Chunk({}, None, 0, updates.bounds, numbers, keys)

    def pack(self, data: DataSet, updates: Updates, seed: int, rows: int, capacity: int) -> Chunk:
        """Fetch the records. There is room for `capacity` minibatches of `rows` records each."""

        def filled(x: Array, size: int) -> Array:
            if not self.fixed or len(x) == size:
                return x
            whole = aligned_empty((size, *x.shape[1:]), x.dtype)
            whole[: len(x)], whole[len(x) :] = x, 0
            return whole

        minibatches = updates.minibatches
        batch = data.take(minibatches.records, Variation(seed, minibatches.places))
        arrays = {}
        if minibatches.windows is not None:
            every, (begins, ends, *_) = np.arange(len(minibatches.records)), minibatches.windows.T
            batch = {name: column.windows(every, begins, ends) for name, column in batch.items()}
            arrays["windows"] = minibatches.windows.astype(np.int32)
        arrays |= feed_arrays(self.feeds, batch)
        arrays["record keys"] = keys_for(seed, "record", minibatches.places)
        arrays = {name: filled(x, rows * capacity) for name, x in arrays.items()}
        bare = self.without_records(updates, seed)
        numbers, update_keys = bare.numbers, bare.update_keys
        # XLA would hoist a lone row out of the loop, and so round otherwise than in other chunks.
        room = max(capacity, 2)
        arrays |= {
            "count": np.array(len(update_keys), np.int32),
            "bounds": filled(minibatches.bounds.astype(np.int32), capacity + 1),
            "updates": filled(updates.bounds.astype(np.int32), capacity + 1),
            "update keys": filled(update_keys, room),
            "dropout": filled(updates.dropout.astype(self.dtype), room),
            "numbers": filled(numbers, room),
        }
        tensors = on_device(arrays)
        fixed_rows = rows if self.fixed else None
        return Chunk(tensors, fixed_rows, len(minibatches), updates.bounds, numbers, update_keys)

    def open(
        self,
        chunk: Tensors,
        minibatch: tf.Tensor,
        update: tf.Tensor,
        fixed_rows: int | None,
        numerics: Numerics,
        carried: Tensors,
    ) -> tuple[Frame, dict[str, Value]]:
        """Within a traced function, the frame and the streams of one minibatch."""
        span = Span(
            entry(chunk, "bounds", minibatch), entry(chunk, "bounds", minibatch + 1), fixed_rows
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
    return tf.gather(chunk[name], index)
