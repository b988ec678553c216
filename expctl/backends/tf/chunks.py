"""A chunk: the data and the numbers of some consecutive updates, on the device."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from expctl.backends.tf.devices import on_device
from expctl.backends.tf.feeds import Feed, Span, Tensors, feed_arrays, feed_specs, open_feeds
from expctl.backends.tf.frame import Frame, Training, Windows
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.values import Value
from expctl.core.randomness import keys_for
from expctl.core.streams import Array
from expctl.core.updates import Coefficients
from expctl.data.batching.order import Minibatches
from expctl.data.columns import aligned_empty
from expctl.data.dataset import DataSet, Variation


@dataclass(frozen=True)
class Updates:
    """Update u sums minibatches bounds[u] to bounds[u + 1], none of which is empty."""

    minibatches: Minibatches
    bounds: Array
    coefficients: Array
    """[update, learner, coefficient]."""
    starts: Array
    """The samples seen before each update."""
    dropout: Array
    """For each minibatch."""


@dataclass(frozen=True)
class Chunk:
    tensors: Tensors
    lanes: int | None
    minibatches: int
    updates: Array
    coefficients: Array
    update_keys: Array


@dataclass(frozen=True)
class ChunkLayout:
    feeds: tuple[Feed, ...]
    dtype: str
    learners: int
    fixed: bool
    """Whether every array is filled up to one size, so that XLA compiles the loop only once."""
    windowed: bool

    def specs(self) -> dict[str, tf.TensorSpec]:
        table = [None, self.learners, len(Coefficients._fields)]
        specs = feed_specs(self.feeds) | {
            "count": tf.TensorSpec([], tf.int32),
            "bounds": tf.TensorSpec([None], tf.int32),
            "updates": tf.TensorSpec([None], tf.int32),
            "record keys": tf.TensorSpec([None], tf.uint32),
            "update keys": tf.TensorSpec([None], tf.uint32),
            "dropout": tf.TensorSpec([None], self.dtype),
            "coefficients": tf.TensorSpec(table, self.dtype),
        }
        return specs | ({"windows": tf.TensorSpec([None, 4], tf.int32)} if self.windowed else {})

    def without_records(self, updates: Updates, seed: int) -> Chunk:
        """Enough to apply the updates, from totals that were computed elsewhere."""
        with np.errstate(over="ignore"):  # A rate beyond float's range is reported as divergence.
            coefficients = updates.coefficients.astype(self.dtype)
        keys = keys_for(seed, "update", updates.starts)
        return Chunk({}, None, 0, updates.bounds, coefficients, keys)

    def pack(self, data: DataSet, updates: Updates, seed: int, lanes: int, capacity: int) -> Chunk:
        """Fetch the records. There is room for `capacity` minibatches of `lanes` records each."""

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
        arrays = {name: filled(x, lanes * capacity) for name, x in arrays.items()}
        numbers = self.without_records(updates, seed)
        coefficients, update_keys = numbers.coefficients, numbers.update_keys
        arrays |= {
            "count": np.array(len(update_keys), np.int32),
            "bounds": filled(minibatches.bounds.astype(np.int32), capacity + 1),
            "updates": filled(updates.bounds.astype(np.int32), capacity + 1),
            "update keys": filled(update_keys, capacity),
            "dropout": filled(updates.dropout.astype(self.dtype), capacity),
            "coefficients": filled(coefficients, capacity),
        }
        tensors = on_device(arrays)
        shape = lanes if self.fixed else None
        return Chunk(tensors, shape, len(minibatches), updates.bounds, coefficients, update_keys)

    def open(
        self,
        chunk: Tensors,
        minibatch: tf.Tensor,
        update: tf.Tensor,
        lanes: int | None,
        numerics: Numerics,
        carried: Tensors,
    ) -> tuple[Frame, dict[str, Value]]:
        """Within a traced function, the frame and the streams of one minibatch."""
        span = Span(entry(chunk, "bounds", minibatch), entry(chunk, "bounds", minibatch + 1), lanes)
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
    """Not a slice, whose index XLA would make a constant, and so compile again for each value."""
    return tf.gather(chunk[name], index)
