"""Training in which the ranks add up their gradients for every update."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np

from expctl.backends.step import StepState
from expctl.core.settings import stored_type
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator
from expctl.parallel.gradients import GradientSum
from expctl.runs.display import cntk_log
from expctl.training.chunking import ChunkReader, Piece
from expctl.training.distributed.method import ParallelMethod
from expctl.training.distributed.shares import OwnUpdate, read_shares, with_every_carry
from expctl.training.epochs import Epoch
from expctl.training.spec import TrainingSpec
from expctl.training.state import ExchangeState, StatePart, TrainingState

_OVERLAPPED_UPDATES = 16


class DataParallel(ParallelMethod):
    """Every update is from the sum of all ranks' gradients, or with `buffered_async` the last's."""

    def __init__(self, spec: TrainingSpec, reader: ChunkReader, ranks: Communicator) -> None:
        super().__init__(spec, reader, ranks)
        self._options, self._accumulate = spec.sgd.parallel, spec.sgd.accumulate
        self._planner, self._seed = reader.planner, spec.settings.seed
        self._dtype = np.dtype(stored_type(spec.settings.precision))
        self._zeros = [
            np.zeros(sum(map(prod, descent.total_shapes.values())), self._dtype)
            for descent in self.step.descents
        ]
        """For each objective, the totals of a rank that has no record in an update."""

    def own_parts(self, *, within_epoch: bool) -> StatePart:
        return StatePart.RESIDUALS

    def _announce(self, epoch: Epoch) -> None:
        options, ranks = self._options, self.ranks
        bits = next(iter(self._bits(epoch, epoch.minibatches.starts[:1])), None)
        cntk_log.parallel_epoch(
            options.method, ranks.rank, ranks.size, bits, options.buffered_async
        )

    def _own_share(
        self, state: TrainingState, epoch: Epoch, first: int, stop: int
    ) -> Iterator[tuple[StepState, ExchangeState, Array]]:
        shapes = [list(descent.gradient_shapes.values()) for descent in self.step.descents]
        residuals, now, pending = state.exchange.residuals, state.step, state.exchange.pending
        summed = GradientSum(shapes, self.ranks, self._options.zero_threshold, residuals)
        pieces = self.reader.pieces(epoch, first, stop)
        shares = read_shares(self.reader, self.ranks, epoch, pieces)
        own = (update for share in shares for update in share.own_updates(epoch))
        for span in self._spans(pieces):
            now, pending, sums = self._train(now, pending, epoch, span, own, summed)
            now, ends = with_every_carry(now, self.ranks), span.stop == len(epoch.minibatches)
            yield now, ExchangeState() if ends else ExchangeState(summed.residuals, pending), sums

    def _spans(self, pieces: Sequence[Piece]) -> Iterator[range]:
        """The minibatches between two reports. No exchange goes on during one, so they are few."""
        least = _OVERLAPPED_UPDATES * self._accumulate if self._options.buffered_async else 1
        first = pieces[0].first if pieces else 0
        for piece in pieces:
            due = self._triggers.saves(first, piece.stop)
            if due or piece.stop - first >= least or piece is pieces[-1]:
                yield range(first, piece.stop)
                first = piece.stop

    def _train(
        self,
        state: StepState,
        pending: Array | None,
        epoch: Epoch,
        span: range,
        own_updates: Iterator[OwnUpdate | None],
        summed: GradientSum,
    ) -> tuple[StepState, Array | None, Array]:
        """The state after a span, the total that is still to be applied, and this rank's sums."""
        step, late = self.step, self._options.buffered_async
        assert not late or len(step.descents) == 1, "the check refuses several objectives"
        # A pending total is applied with the numbers of its own update, the one before the span.
        before = int(pending is not None)
        first = int(epoch.bounds[epoch.updates_begun(span.start) - before])
        updates = self._planner.updates(epoch, first, span.stop)
        numbers = step.layout.without_records(updates, self._seed)
        bits, ends = self._bits(epoch, updates.starts), first + updates.bounds[1:] - 1 - span.start
        if pending is not None:  # One of format 1 lacks the criterion's count, which comes last.
            pending = np.pad(pending, (0, len(self._zeros[0]) - len(pending)))
        sums, travelling = step.no_sums(len(span)), None

        def applied(state: StepState, objective: int, update: int, totals: Array) -> StepState:
            state, norm = step.apply(objective, state, numbers, update, totals)
            step.add_norms(sums, objective, ends[min(update + late, len(ends) - 1)], norm)
            return state

        with ThreadPoolExecutor(1) as courier:
            for update in range(before, len(bits)):
                own = next(own_updates)
                for objective, descent in enumerate(step.descents):
                    if descent.due_at is not None and not numbers.numbers[update, descent.due_at]:
                        continue
                    totals = self._zeros[objective]
                    if own:
                        after, totals, latest = step.gradients(
                            objective, state, own.chunk, own.number
                        )
                        if descent.last:
                            state, sums[own.minibatches - span.start, :, :2] = after, latest
                    if not late:
                        total = summed(objective, totals, bits[update])
                        state = applied(state, objective, update, total)
                        continue
                    with spending("communicating"):
                        pending = travelling.result() if travelling else pending
                    travelling = courier.submit(summed, objective, totals, bits[update])
                    if pending is not None:
                        state = applied(state, objective, update - 1, pending)
            pending = travelling.result() if travelling else None
        if pending is not None and span.stop == len(epoch.minibatches):
            return applied(state, 0, len(bits) - 1, pending), None, sums
        return state, pending, sums

    def _bits(self, epoch: Epoch, starts: Array) -> list[int]:
        """The bits to which the gradients of the updates at these samples are quantised."""
        if (schedule := self._options.gradient_bits) is None:
            return [8 * self._dtype.itemsize] * len(starts)
        return [int(bits) for bits in schedule.at(self._planner.moment(epoch.number, starts))]
