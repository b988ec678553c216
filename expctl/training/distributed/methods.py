"""The ways in which ranks train an epoch. Each gives what `Worker.run` gives, for its own share."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod

import numpy as np

from expctl.backends.tf.stepper import CARRY, MODEL, SLOT, State
from expctl.core.settings import stored_type
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.evaluation.read_ahead import read_ahead
from expctl.parallel.blocks import Blocks
from expctl.parallel.communicator import Communicator
from expctl.parallel.gradients import GradientSum
from expctl.training.distributed.shares import Share, Step, counted_as, samples_by_rank
from expctl.training.state import OF_METHOD, OF_RANK
from expctl.training.worker import Epoch, Piece, Worker

Stretches = Iterator[tuple[State, Array]]

_OVERLAPPED_UPDATES = 16
_RESIDUALS = (OF_RANK + "residual", OF_RANK + "stripe residual")
_PENDING = OF_METHOD + "pending total"
_START, _VELOCITY = OF_METHOD + "block start", OF_METHOD + "block velocity"


class Alone:
    """As one process. Rank 0 does the work, and the others get its state when the epoch ends."""

    def __init__(self, worker: Worker, ranks: Communicator) -> None:
        self._worker, self._ranks, self._stepper = worker, ranks, worker.stepper
        self._sgd, self._options = worker.spec.sgd, worker.spec.sgd.parallel
        self._nodes = len(worker.spec.model.graph.averaged)
        self._dtype = np.dtype(stored_type(worker.spec.settings.precision))

    def own(self, *, within_epoch: bool) -> tuple[str, ...]:
        """The prefixes of the state's tensors that each rank must keep for itself."""
        return ()

    def run(self, state: State, epoch: Epoch, first: int, stop: int) -> Stretches:
        stretches = self._worker.run(_for_stepper(state), epoch, first, stop)
        if self._ranks.size == 1:
            yield from stretches
            return
        for piece in self._worker.pieces(epoch, first, stop):
            sums = np.zeros((piece.stop - piece.first, self._nodes, 2))
            if self._ranks.is_main:
                state, sums = next(stretches)
            if piece.stop == len(epoch.minibatches):
                state = self._ranks.broadcast({name: np.asarray(x) for name, x in state.items()})
            yield state, sums


class _Sharing(Alone):
    def _shares(self, epoch: Epoch, pieces: Sequence[Piece]) -> Iterator[Share]:
        return read_ahead(partial(Share.read, self._worker, self._ranks, epoch), pieces)

    def _with_every_carry(self, state: State) -> State:
        """With the other ranks' truncation slots too, so that a checkpoint suits any ranks."""
        state, ranks = dict(state), self._ranks
        for name in sorted(name for name in state if name.startswith(CARRY)):
            own = np.zeros(state[name].shape, self._dtype)
            own[ranks.rank :: ranks.size] = np.asarray(state[name])[ranks.rank :: ranks.size]
            state[name] = ranks.sum(own)
        return state


class DataParallel(_Sharing):
    """Every update is from the sum of all ranks' gradients, or with `buffered_async` the last's."""

    def own(self, *, within_epoch: bool) -> tuple[str, ...]:
        return (OF_RANK,)

    def run(self, state: State, epoch: Epoch, first: int, stop: int) -> Stretches:
        shapes, group = list(self._stepper.gradient_shapes.values()), self._sgd.accumulate
        summed = GradientSum(shapes, self._ranks, self._options.zero_threshold)
        if _RESIDUALS[0] in state:
            summed.residuals = state[_RESIDUALS[0]], state[_RESIDUALS[1]]
        pending, state = state.get(_PENDING), _for_stepper(state)
        pieces = self._worker.pieces(epoch, first, stop)
        steps = (step for share in self._shares(epoch, pieces) for step in share.steps(group))
        for span in self._spans(pieces):
            state, pending, sums = self._train(state, pending, epoch, span, steps, summed)
            state, kept = self._with_every_carry(state), {}
            if span.stop < len(epoch.minibatches):
                kept = dict(zip(_RESIDUALS, summed.residuals or (), strict=False))
                kept |= {} if pending is None else {_PENDING: pending}
            yield {**state, **kept}, sums

    def _spans(self, pieces: Sequence[Piece]) -> Iterator[range]:
        """The minibatches between two reports. No exchange goes on during one, so they are few."""
        least = _OVERLAPPED_UPDATES * self._sgd.accumulate if self._options.buffered_async else 1
        every, first = self._sgd.checkpoint_every, pieces[0].first if pieces else 0
        for piece in pieces:
            due = every and piece.stop // every > first // every
            if due or piece.stop - first >= least or piece is pieces[-1]:
                yield range(first, piece.stop)
                first = piece.stop

    def _train(
        self,
        state: State,
        pending: Array | None,
        epoch: Epoch,
        span: range,
        steps: Iterator[Step | None],
        summed: GradientSum,
    ) -> tuple[State, Array | None, Array]:
        """Also gives the total that is still to be applied, and the sums."""
        stepper, worker = self._stepper, self._worker
        # A pending total is applied with the numbers of its own update, the one before the span.
        before = int(pending is not None)
        updates = worker.updates(epoch, span.start - before * self._sgd.accumulate, span.stop)
        numbers = stepper.layout.without_records(updates, worker.spec.settings.seed)
        bits = self.bits(epoch, updates.starts)
        nothing = np.zeros(sum(map(prod, stepper.total_shapes.values())), self._dtype)
        if pending is not None:  # One of format 1 lacks the criterion's count, which comes last.
            pending = np.pad(pending, (0, len(nothing) - len(pending)))
        sums, travelling = np.zeros((len(span), self._nodes, 2)), None
        with ThreadPoolExecutor(1) as courier:
            for update in range(before, len(bits)):
                totals = nothing
                if step := next(steps):
                    state, totals, latest = stepper.gradients(state, step.chunk, step.update)
                    sums[step.minibatches - span.start] = latest
                if not self._options.buffered_async:
                    state = stepper.apply(state, numbers, update, summed(totals, bits[update]))
                    continue
                with spending("communicating"):
                    pending = travelling.result() if travelling else pending
                travelling = courier.submit(summed, totals, bits[update])
                if pending is not None:
                    state = stepper.apply(state, numbers, update - 1, pending)
            pending = travelling.result() if travelling else None
        if pending is not None and span.stop == len(epoch.minibatches):
            return stepper.apply(state, numbers, len(bits) - 1, pending), None, sums
        return state, pending, sums

    def bits(self, epoch: Epoch, starts: Array) -> list[int]:
        if (schedule := self._options.gradient_bits) is None:
            return [8 * self._dtype.itemsize] * len(starts)
        return [int(bits) for bits in schedule.at(self._worker.moment(epoch.number, starts))]


class InBlocks(_Sharing):
    """Each rank trains on its share, and they meet after each block."""

    def __init__(self, worker: Worker, ranks: Communicator) -> None:
        super().__init__(worker, ranks)
        self._blocks, shapes = Blocks(self._options, ranks), self._stepper.state_shapes
        trained = self._stepper.gradient_shapes
        norms = (node for node in worker.spec.model.graph if node.op == "batch_normalize")
        names = [*trained, *(name for node in norms for name in node.inputs[3:])]
        self._shapes = {MODEL + n: shapes[MODEL + n] for n in names if MODEL + n in shapes}
        """What the ranks bring to a meeting."""
        self._moved = sum(map(prod, trained.values())) * (self._options.method == "block_momentum")

    def own(self, *, within_epoch: bool) -> tuple[str, ...]:
        return (MODEL, SLOT) if within_epoch else () if self._blocks.resets else (SLOT,)

    def run(self, state: State, epoch: Epoch, first: int, stop: int) -> Stretches:
        if first >= stop:
            return
        group, count = self._sgd.accumulate, len(epoch.minibatches)
        samples = samples_by_rank(epoch.minibatches, self._worker.spec.data, self._ranks.size)
        shares = self._blocks.meetings(np.add.reduceat(samples, np.arange(0, count, group), axis=1))
        meetings = {min(updates * group, count): share for updates, share in shares.items()}
        pieces = self._worker.pieces(epoch, first, stop, list(meetings))
        start = state[_START] if _START in state else self._flat(state)
        velocity = state.get(_VELOCITY, np.zeros(self._moved, self._dtype))
        state = _for_stepper(state)
        for share in self._shares(counted_as(epoch, samples[self._ranks.rank]), pieces):
            sums = np.zeros((share.piece.stop - share.piece.first, self._nodes, 2))
            if share.chunk:
                state, sums[share.minibatches] = self._stepper.run(state, share.chunk)
            if (weight := meetings.get(share.piece.stop)) is not None:
                start, velocity = self._blocks.meet(start, self._flat(state), velocity, weight)
                state = self._after_meeting(state, start)
            state = self._with_every_carry(state)
            kept = {_VELOCITY: velocity} | ({_START: start} if share.piece.stop < count else {})
            yield {**state, **kept}, sums

    def _flat(self, state: State) -> Array:
        return np.concatenate([np.asarray(state[name]) for name in self._shapes], axis=None)

    def _after_meeting(self, state: State, values: Array) -> State:
        parts = np.split(values, np.cumsum([prod(shape) for shape in self._shapes.values()])[:-1])
        state = dict(state)
        for (name, shape), part in zip(self._shapes.items(), parts, strict=True):
            state[name] = part.reshape(shape)
        for name in (name for name in state if name.startswith(SLOT) and self._blocks.resets):
            state[name] = np.zeros(state[name].shape, self._dtype)
        return state


def _for_stepper(state: State) -> State:
    return {name: x for name, x in state.items() if not name.startswith(OF_METHOD)}
