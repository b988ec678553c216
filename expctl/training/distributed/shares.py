"""One rank's share of an epoch's minibatches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from expctl.backends.step import StepState
from expctl.backends.tf.optimizers.chunks import Chunk, Updates
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches
from expctl.data.dataset import DataSet
from expctl.evaluation.read_ahead import read_ahead
from expctl.parallel.communicator import Communicator
from expctl.training.chunking import ChunkReader, Piece
from expctl.training.epochs import Epoch


class OwnUpdate(NamedTuple):
    """One rank's part in an update."""

    chunk: Chunk
    number: int
    """The update's number in the chunk."""
    minibatches: Array
    """The numbers, within the epoch, of the minibatches that the rank has records of."""


@dataclass(frozen=True)
class Share:
    """What a rank has of a piece. It leaves out the minibatches and updates that it has none of."""

    piece: Piece
    chunk: Chunk | None
    minibatches: Array
    """The numbers, within the piece, of the chunk's minibatches."""
    updates: Array
    """The numbers, within the piece, of the chunk's updates."""

    @classmethod
    def read(cls, reader: ChunkReader, ranks: Communicator, epoch: Epoch, piece: Piece) -> "Share":
        whole = reader.planner.updates(epoch, piece.first, piece.stop)
        dealt = whole.minibatches.share(ranks.rank, ranks.size)
        held = np.flatnonzero(np.diff(dealt.bounds))
        bounds = np.searchsorted(held, whole.bounds)
        joined = np.flatnonzero(np.diff(bounds))
        if not len(held):
            return cls(piece, None, held, joined)
        own = Updates(
            dealt[held],
            np.append(bounds[joined], len(held)),
            whole.numbers[joined],
            whole.starts[joined],
            whole.dropout[held],
        )
        return cls(piece, reader.pack(epoch, own, piece.capacity, ranks.size), held, joined)

    def own_updates(self, epoch: Epoch) -> Iterator[OwnUpdate | None]:
        """For each update of the piece, this rank's part in it."""
        numbers = {update: number for number, update in enumerate(self.updates.tolist())}
        first, stop = map(epoch.updates_begun, (self.piece.first, self.piece.stop))
        for update in range(stop - first):
            if self.chunk is None or (number := numbers.get(update)) is None:
                yield None
            else:
                own = self.minibatches[slice(*self.chunk.updates[number : number + 2])]
                yield OwnUpdate(self.chunk, number, self.piece.first + own)


def read_shares(
    reader: ChunkReader, ranks: Communicator, epoch: Epoch, pieces: Sequence[Piece]
) -> Iterator[Share]:
    """This rank's share of each piece, fetched one ahead."""
    return read_ahead(partial(Share.read, reader, ranks, epoch), pieces)


def with_every_carry(state: StepState, ranks: Communicator) -> StepState:
    """The state with the other ranks' truncation slots too, so a checkpoint suits any ranks."""
    carried = {}
    for name in sorted(state.carried):
        whole = np.asarray(state.carried[name])
        own = np.zeros_like(whole)
        own[ranks.rank :: ranks.size] = whole[ranks.rank :: ranks.size]
        carried[name] = ranks.sum(own)
    return state._replace(carried=carried)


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
