"""Model averaging and block momentum: each rank trains by itself, and they meet after a block."""

from collections.abc import Iterator
from math import prod

import numpy as np

from expctl.backends.step import StepState
from expctl.core.streams import Array
from expctl.graph.ops.stateful import batch_normalize
from expctl.parallel.blocks import Blocks
from expctl.parallel.communicator import Communicator
from expctl.runs.display import cntk_log
from expctl.training.chunking import ChunkReader
from expctl.training.distributed.method import ParallelMethod
from expctl.training.distributed.shares import (
    counted_as,
    read_shares,
    samples_by_rank,
    with_every_carry,
)
from expctl.training.epochs import Epoch
from expctl.training.spec import TrainingSpec
from expctl.training.state import ExchangeState, StatePart, TrainingState


class Blockwise(ParallelMethod):
    """Runs the whole step on this rank's share, and joins the ranks' weights after each block."""

    def __init__(self, spec: TrainingSpec, reader: ChunkReader, ranks: Communicator) -> None:
        super().__init__(spec, reader, ranks)
        self._data = spec.data
        self._method, self._blocks = spec.sgd.parallel.method, Blocks(spec.sgd.parallel, ranks)
        norms = (node for node in spec.model.graph if node.is_a(batch_normalize))
        self._met = [*self.step.trained, *(name for node in norms for name in node.inputs[3:])]
        """The nodes whose values the ranks bring to a meeting, if the step has them."""
        self._moved = sum(map(prod, self.step.trained.values())) * (
            self._method == "block_momentum"
        )
        """How many of those values, from the first, block momentum moves."""

    def own_parts(self, *, within_epoch: bool) -> StatePart:
        if within_epoch:
            return StatePart.WEIGHTS | StatePart.OPTIMIZER
        return StatePart.NONE if self._blocks.resets else StatePart.OPTIMIZER

    def _announce(self, epoch: Epoch) -> None:
        cntk_log.parallel_epoch(self._method, self.ranks.rank, self.ranks.size)

    def _own_share(
        self, state: TrainingState, epoch: Epoch, first: int, stop: int
    ) -> Iterator[tuple[StepState, ExchangeState, Array]]:
        if first >= stop:
            return
        count = len(epoch.minibatches)
        samples = samples_by_rank(epoch.minibatches, self._data, self.ranks.size)
        shares = self._blocks.meetings(np.add.reduceat(samples, epoch.bounds[:-1], axis=1))
        meetings = {int(epoch.bounds[updates]): share for updates, share in shares.items()}
        pieces = self.reader.pieces(epoch, first, stop, list(meetings))
        now, start, velocity = state.step, state.exchange.block_start, state.exchange.block_velocity
        start = self._flat(now) if start is None else start
        velocity = np.zeros(self._moved, start.dtype) if velocity is None else velocity
        own = counted_as(epoch, samples[self.ranks.rank])
        for share in read_shares(self.reader, self.ranks, own, pieces):
            sums = self.step.no_sums(len(share.piece))
            if share.chunk:
                now, sums[share.minibatches] = self.step.run(now, share.chunk)
            if (weight := meetings.get(share.piece.stop)) is not None:
                start, velocity = self._blocks.meet(start, self._flat(now), velocity, weight)
                now = self._after_meeting(now, start)
            now, kept = (
                with_every_carry(now, self.ranks),
                start if share.piece.stop < count else None,
            )
            yield now, ExchangeState(block_start=kept, block_velocity=velocity), sums

    def _brought(self, state: StepState) -> dict[str, Array]:
        return {
            name: np.asarray(state.weights[name]) for name in self._met if name in state.weights
        }

    def _flat(self, state: StepState) -> Array:
        return np.concatenate(list(self._brought(state).values()), axis=None)

    def _after_meeting(self, state: StepState, values: Array) -> StepState:
        own, weights = self._brought(state), dict(state.weights)
        parts = np.split(values, np.cumsum([x.size for x in own.values()])[:-1])
        for (name, x), part in zip(own.items(), parts, strict=True):
            weights[name] = part.reshape(x.shape)
        kept = self.step.first_optimizer_state(weights) if self._blocks.resets else state.optimizer
        return state._replace(weights=weights, optimizer=kept)
