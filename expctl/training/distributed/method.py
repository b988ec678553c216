"""What a parallel method is, and the simplest: one process that does all the work."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from expctl.backends.step import StepState
from expctl.core.streams import Array
from expctl.parallel.communicator import Communicator
from expctl.training.chunking import ChunkReader
from expctl.training.epochs import Epoch
from expctl.training.spec import TrainingSpec
from expctl.training.state import ExchangeState, StatePart, TrainingState


class Stepped(NamedTuple):
    """What some minibatches led to."""

    state: TrainingState
    """Its `progress` is still that of before them."""
    figures: Array
    """The sums as `TrainingStep.run` gives them, with any norms."""

    @property
    def sums(self) -> Array:
        """[minibatch, averaged node, (sum, count)]."""
        return self.figures[..., :2]


class ParallelMethod(ABC):
    """A way in which the ranks run the step over an epoch."""

    def __init__(self, spec: TrainingSpec, reader: ChunkReader, ranks: Communicator) -> None:
        self.reader, self.step, self.ranks = reader, reader.step, ranks
        self._triggers = spec.triggers
        self.diverged: list[int] = []
        """The ranks on which the latest `train` first met a criterion that was not finite."""

    def train(
        self, state: TrainingState, epoch: Epoch, stop: int | None = None
    ) -> Iterator[Stepped]:
        """Go on to the epoch's end, or in a probe to minibatch `stop`, about a chunk at a time.

        The sums are those of all ranks, so all take the same decisions.
        """
        if stop is None:
            self._announce(epoch)
        self.diverged, stop = [], len(epoch.minibatches) if stop is None else stop
        for step, exchange, sums in self._own_share(state, epoch, state.progress.minibatch, stop):
            yield Stepped(replace(state, step=step, exchange=exchange), self._of_all_ranks(sums))

    @abstractmethod
    def _own_share(
        self, state: TrainingState, epoch: Epoch, first: int, stop: int
    ) -> Iterator[tuple[StepState, ExchangeState, Array]]:
        """This rank's state and sums, each time that all ranks have got equally far."""

    @abstractmethod
    def own_parts(self, *, within_epoch: bool) -> StatePart:
        """The parts of the state that differ between ranks."""

    @abstractmethod
    def _announce(self, epoch: Epoch) -> None:
        """Log how the ranks will train this epoch."""

    def _of_all_ranks(self, own: Array) -> Array:
        if self.ranks.size == 1:
            return own
        sums = np.array(self.ranks.gather_all(own), np.float64)
        if (lost := ~np.isfinite(sums[:, :, 0, 0])).any():
            self.diverged = np.flatnonzero(lost[:, lost.any(0).argmax()]).tolist()
        with np.errstate(all="ignore"):
            return np.asarray(sums.sum(0))


class SingleProcess(ParallelMethod):
    """Rank 0 does all the work. Any other ranks get its state when the epoch ends."""

    def _own_share(
        self, state: TrainingState, epoch: Epoch, first: int, stop: int
    ) -> Iterator[tuple[StepState, ExchangeState, Array]]:
        now, pieces = state.step, self.reader.pieces(epoch, first, stop)
        chunks = self.reader.chunks(epoch, pieces)
        for piece in pieces:
            sums = self.step.no_sums(len(piece))
            if self.ranks.is_main:
                now, sums = self.step.run(now, next(chunks))
            if self.ranks.size > 1 and piece.stop == len(epoch.minibatches):
                now = self.ranks.broadcast(now.mapped(np.asarray))
            yield now, ExchangeState(), sums

    def own_parts(self, *, within_epoch: bool) -> StatePart:
        return StatePart.NONE

    def _announce(self, epoch: Epoch) -> None:
        """There is nothing to say of one process."""
