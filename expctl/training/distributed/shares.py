"""One rank's share of an epoch's minibatches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from expctl.backends.tf.chunks import Chunk, Updates
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches
from expctl.data.dataset import DataSet
from expctl.parallel.communicator import Communicator
from expctl.training.worker import Epoch, Piece, Worker


class Step(NamedTuple):
    chunk: Chunk
    update: int
    """Its number in the chunk."""
    minibatches: Array
    """Their numbers in the epoch."""


@dataclass(frozen=True)
class Share:
    """What a rank has of a piece. It leaves out the minibatches and updates that it has none of."""

    piece: Piece
    chunk: Chunk | None
    minibatches: Array
    """The numbers, within the piece, of the chunk's minibatches."""
    updates: Array
    """Likewise, of its updates."""

    @classmethod
    def read(cls, worker: Worker, ranks: Communicator, epoch: Epoch, piece: Piece) -> "Share":
        whole = worker.updates(epoch, piece.first, piece.stop)
        dealt = whole.minibatches.share(ranks.rank, ranks.size)
        held = np.flatnonzero(np.diff(dealt.bounds))
        bounds = np.searchsorted(held, whole.bounds)
        joined = np.flatnonzero(np.diff(bounds))
        if not len(held):
            return cls(piece, None, held, joined)
        own = Updates(
            dealt[held],
            np.append(bounds[joined], len(held)),
            whole.coefficients[joined],
            whole.starts[joined],
            whole.dropout[held],
        )
        return cls(piece, worker.pack(own, piece.capacity, ranks.size), held, joined)

    def steps(self, accumulate: int) -> Iterator[Step | None]:
        """For each update of the piece, this rank's part in it."""
        numbers = {update: number for number, update in enumerate(self.updates.tolist())}
        for update in range(-(-(self.piece.stop - self.piece.first) // accumulate)):
            if self.chunk is None or (number := numbers.get(update)) is None:
                yield None
            else:
                own = self.minibatches[slice(*self.chunk.updates[number : number + 2])]
                yield Step(self.chunk, number, self.piece.first + own)


def samples_by_rank(minibatches: Minibatches, data: DataSet, ranks: int) -> Array:
    """[rank, minibatch]: the real samples, which are those of the rank's longest stream."""
    count = len(minibatches)
    cells = minibatches.owners(ranks) * count + np.repeat(
        np.arange(count), np.diff(minibatches.bounds)
    )
    if minibatches.windows is not None:
        streams = [minibatches.windows[:, 1] - minibatches.windows[:, 0]]
    else:
        lengths = (data.lengths(name) for name in data.streams)
        streams = [each[minibatches.records] for each in lengths if each is not None]
    counts = [np.bincount(cells, steps, ranks * count) for steps in (*streams, None)]
    return np.asarray(np.max(counts, axis=0), np.int64).reshape(ranks, count)


def counted_as(epoch: Epoch, samples: Array) -> Epoch:
    """The epoch as a rank that trains apart sees it: its update rules count its own samples."""
    return replace(epoch, minibatches=replace(epoch.minibatches, samples=np.maximum(samples, 1)))
