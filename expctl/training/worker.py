"""Runs an epoch's minibatches on the backend, a bounded chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from expctl.backends.tf.chunks import Chunk, Updates
from expctl.backends.tf.stepper import Recipe, State, Stepper
from expctl.core.errors import Refusal
from expctl.core.schedules import Moment, constant
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches, Order
from expctl.evaluation.read_ahead import read_ahead
from expctl.training.learners import Learners
from expctl.training.spec import TrainingSpec

CHUNK_BYTES = 2**24
CHUNK_WORK = 4 * 10**9
"""Multiplications in a chunk's forward passes: it ends, and a signal is heard, within a second."""
CHUNK_MINIBATCHES = 2048
MAX_PASSES = 100_000
MAX_RECORDS = 10**8
"""In an epoch that repeats the data, since an epoch's order is built in memory."""


@dataclass(frozen=True)
class Epoch:
    number: int
    """Counted from 0."""
    minibatches: Minibatches
    configured: Array
    """For each minibatch, the size that rates and momentum refer to."""
    rate: float | None
    """Per sample, in place of the schedule's."""


@dataclass(frozen=True)
class Piece:
    """Minibatches `first` to `stop` of an epoch: whole updates, all of one size."""

    first: int
    stop: int
    capacity: int


class Worker:
    def __init__(self, spec: TrainingSpec) -> None:
        self.spec, sgd, graph = spec, spec.sgd, spec.model.graph
        seed = spec.settings.seed if spec.shuffle else None
        self.order = Order(spec.data, sgd.epoch_size, seed, spec.bucket, sgd.truncation_length)
        _check_passes(self.order)
        self.learners = Learners.of(sgd, graph)
        largest = int(max(sgd.minibatch_size.values))
        recipe = Recipe(
            self.learners.rules,
            tuple(self.learners.learner_of.items()),
            spec.settings.precision,
            accumulates=sgd.accumulate > 1,
            slots=max(1, largest // sgd.truncation_length) if sgd.truncation_length else 0,
        )
        self.stepper = Stepper(graph, spec.data, recipe)

    def epoch(self, number: int, rate: float | None = None, size: int | None = None) -> Epoch:
        """An epoch as scheduled, or with the rate or size that `auto_adjust` chose."""
        scheduled = self.spec.sgd.minibatch_size
        minibatches = self.order.epoch(number, scheduled if size is None else constant(size))
        return Epoch(
            number, minibatches, scheduled.at(self.moment(number, minibatches.starts)), rate
        )

    def moment(self, epoch: int, samples: Array) -> Moment:
        fraction = samples / self.order.epoch_samples - epoch
        return Moment(epoch, samples, fraction, self.spec.max_epochs)

    def run(
        self, state: State, epoch: Epoch, first: int, stop: int
    ) -> Iterator[tuple[State, Array]]:
        """After each chunk: the state, and [minibatch, reported node, (sum, count)]."""

        def read(piece: Piece) -> Chunk:
            return self.pack(self.updates(epoch, piece.first, piece.stop), piece.capacity)

        for chunk in read_ahead(read, self.pieces(epoch, first, stop)):
            state, sums = self.stepper.run(state, chunk)
            yield state, sums

    def pieces(
        self, epoch: Epoch, first: int, stop: int, meetings: Sequence[int] = ()
    ) -> list[Piece]:
        """Cut where ranks meet, a checkpoint is due, the size changes, or a chunk is full."""
        group, sizes = self.spec.sgd.accumulate, epoch.minibatches.sizes
        if first >= stop:
            return []
        largest = np.maximum.reduceat(sizes, np.arange(0, len(sizes), group))
        cuts = {*(np.flatnonzero(np.diff(largest)) + 1) * group, *meetings}
        block = int(np.diff([0, *meetings]).max()) if meetings else CHUNK_MINIBATCHES
        if every := self.spec.sgd.checkpoint_every:
            cuts.update(-(-np.arange(every, stop, every) // group) * group)
        pieces = []
        for begin, end in pairwise(
            sorted({first, stop, *(int(c) for c in cuts if first < c < stop)})
        ):
            capacity = self._capacity(int(largest[begin // group]), min(block, CHUNK_MINIBATCHES))
            pieces += [
                Piece(at, min(at + capacity, end), capacity) for at in range(begin, end, capacity)
            ]
        return pieces

    def _capacity(self, size: int, limit: int) -> int:
        """Minibatches per chunk: an even share of an epoch, and the same in every epoch."""
        sgd, order = self.spec.sgd, self.order
        row_bytes = sum(feed.row_bytes for feed in self.stepper.layout.feeds)
        samples = min(CHUNK_BYTES // row_bytes, CHUNK_WORK // self.stepper.work_per_sample)
        most = max(1, min(samples // size, limit, sgd.checkpoint_every or samples))
        needed = -(-order.epoch_samples // min(size, order.pass_samples))
        capacity = -(-needed // -(-needed // most))
        return -(-capacity // sgd.accumulate) * sgd.accumulate

    def updates(self, epoch: Epoch, first: int, stop: int) -> Updates:
        sgd, minibatches = self.spec.sgd, epoch.minibatches[first:stop]
        firsts = np.arange(0, len(minibatches), sgd.accumulate)
        starts, samples = minibatches.starts[firsts], np.add.reduceat(minibatches.samples, firsts)
        sizes = epoch.configured[first + firsts] * sgd.accumulate
        table = self.learners.coefficients(
            self.moment(epoch.number, starts), samples, sizes, epoch.rate
        )
        dropout = (sgd.dropout_rate or constant(0)).at(
            self.moment(epoch.number, minibatches.starts)
        )
        return Updates(minibatches, np.append(firsts, len(minibatches)), table, starts, dropout)

    def pack(self, updates: Updates, capacity: int, ranks: int = 1) -> Chunk:
        """The chunk of these updates, which hold the share of one of so many ranks."""
        spec = self.spec
        records = min(
            int(updates.minibatches.sizes.max()), len(spec.data), self.order.epoch_samples
        )
        lanes = -(-records // ranks)
        return self.stepper.layout.pack(spec.data, updates, spec.settings.seed, lanes, capacity)


def _check_passes(order: Order) -> None:
    passes = max(1, min(MAX_PASSES, MAX_RECORDS / len(order.data)))
    if order.epoch_size > (most := int(passes * order.pass_samples)):
        raise Refusal.of(
            "sgd.epoch_size",
            f"is {order.epoch_size / order.pass_samples:,.0f} passes over the "
            f"{order.pass_samples:,} samples of the data, which allow at most {most:,}; "
            "train for more epochs instead",
        )
