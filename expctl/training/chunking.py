"""Cuts an epoch into chunks, each of which is one call of the step, and fetches their records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np

from expctl.backends.tf.devices import on_gpu
from expctl.backends.tf.optimizers.chunks import Chunk, Updates
from expctl.backends.tf.optimizers.step import TrainingStep
from expctl.backends.tf.sharing import Sharing
from expctl.evaluation.read_ahead import read_ahead
from expctl.training.epochs import Epoch, EpochPlanner
from expctl.training.padding import Padding
from expctl.training.spec import TrainingSpec

CHUNK_BYTES = 2**24
CHUNK_WORK = 4 * 10**9
"""Multiplications in a chunk's forward passes: it ends, and a signal is heard, within a second."""
GPU_WORK = 50 * CHUNK_WORK
"""The same on a GPU that does a trillion operations a second, as the slowest do."""
CHUNK_MINIBATCHES = 2048


@dataclass(frozen=True)
class Piece:
    """Minibatches `first` to `stop` of an epoch, for one chunk: whole updates, all of one size."""

    first: int
    stop: int
    capacity: int
    """The minibatches that its chunk has room for."""

    def __len__(self) -> int:
        return self.stop - self.first


class ChunkReader:
    """Makes the chunks of a planner's epochs that suit a step."""

    def __init__(self, spec: TrainingSpec, planner: EpochPlanner, step: TrainingStep) -> None:
        self.planner, self.step = planner, step
        self._data, self._seed, self._order = spec.data, spec.settings.seed, planner.order
        self._triggers, self._accumulate = spec.triggers, spec.sgd.accumulate
        self._epoch_minibatches = (spec.sgd.validate_every or 0) * spec.sgd.accumulate
        self._padding = Padding(self._order, step.layout.feeds)

    def pieces(
        self, epoch: Epoch, first: int, stop: int, meetings: Sequence[int] = ()
    ) -> list[Piece]:
        """Cut where ranks meet, a checkpoint is due, the size changes, or a chunk is full."""
        group, bounds = self._accumulate, epoch.bounds
        if first >= stop:
            return []
        largest = np.maximum.reduceat(epoch.minibatches.sizes, bounds[:-1])
        cuts = {*np.flatnonzero(np.diff(largest)) + 1}
        cuts.update(bounds.searchsorted([*meetings, *self._triggers.save_points(stop)]))
        block = int(np.diff([0, *meetings]).max()) if meetings else CHUNK_MINIBATCHES
        low, high, pieces = epoch.updates_begun(first), epoch.updates_begun(stop), []
        for begin, end in pairwise(sorted({low, high, *(int(c) for c in cuts if low < c < high)})):
            size = self._order.samples_in(largest[begin])
            capacity = self._capacity(size, min(block, CHUNK_MINIBATCHES))
            ends = np.minimum(bounds[[*range(begin, end, capacity // group), end]], stop).tolist()
            pieces += [Piece(at, until, capacity) for at, until in pairwise(ends)]
        return pieces

    def _capacity(self, size: int, limit: int) -> int:
        """Minibatches per chunk: an even share of an epoch, and the same in every epoch."""
        row_bytes = sum(feed.row_bytes for feed in self.step.layout.feeds)
        work = GPU_WORK if on_gpu() else CHUNK_WORK
        samples = min(CHUNK_BYTES // max(row_bytes, 1), work // self.step.work_per_sample)
        most = max(1, min(samples // size, limit, self._triggers.save_every or samples))
        needed = -(-self._order.epoch_samples // min(size, self._order.pass_samples))
        needed = self._epoch_minibatches or needed
        capacity = -(-needed // -(-needed // most))
        return -(-capacity // self._accumulate) * self._accumulate

    def chunks(self, epoch: Epoch, pieces: Sequence[Piece]) -> Iterator[Chunk]:
        """Each piece's chunk with all of its records, fetched one ahead."""

        def read(piece: Piece) -> Chunk:
            updates = self.planner.updates(epoch, piece.first, piece.stop)
            return self.pack(epoch, updates, piece.capacity)

        return read_ahead(read, pieces)

    def pack(self, epoch: Epoch, updates: Updates, capacity: int, ranks: int = 1) -> Chunk:
        """The chunk of these updates of an epoch, which hold the share of one of so many ranks."""
        layout, size = self.step.layout, int(updates.minibatches.sizes.max())
        each = self._padding.capacity(epoch.minibatches, size, ranks) if layout.fixed else None
        chunk = layout.pack(self._data, updates, self._seed, each, capacity)
        return replace(chunk, sharing=self._sharing(size, ranks))

    def _sharing(self, size: int, ranks: int) -> Sharing:
        """It follows from the configured size, and so not from where a chunk begins or ends."""
        order = self._order
        samples = min(order.samples_in(size), order.pass_samples, order.epoch_samples) / ranks
        length = order.truncation or order.pass_samples / len(self._data)
        return self.step.sharing(ceil(samples), max(round(samples / length), 1))
