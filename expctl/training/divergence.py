"""Finds the update at which training stopped being finite, and says what went wrong in it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from expctl.backends.tf.optimizers.inspection import Inspection
from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.dataset import DataSet
from expctl.parallel.communicator import Communicator
from expctl.parallel.faults import RankError
from expctl.training.chunking import Piece
from expctl.training.distributed.method import ParallelMethod, SingleProcess
from expctl.training.distributed.shares import Share
from expctl.training.epochs import Epoch
from expctl.training.fault_origin import Origin, origin_in
from expctl.training.state import TrainingState

_RECORDS_SHOWN = 5
_TOO_LARGE = "Try a lower learning rate, sgd.clip_threshold, or normalize() on the inputs."


def is_finite(state: TrainingState, method: ParallelMethod) -> bool:
    """Whether the epoch's criterion, and on every rank the weights and a waiting gradient, are."""
    pending = state.exchange.pending
    own = not method.step.lost_weights(state.step) and (
        pending is None or np.isfinite(pending).all()
    )
    return all(method.ranks.gather_all(bool(own))) and not state.progress.diverged


@dataclass(frozen=True)
class Replay:
    """Goes over a stretch of an epoch again. All ranks call it."""

    method: ParallelMethod
    epoch: Epoch
    data: DataSet

    def error(self, good: TrainingState, bad: TrainingState) -> RankError:
        """The error of a training that went from a finite state to one that is not."""
        ranks, first_on, progress = self.method.ranks, self.method.diverged, bad.progress
        what = "A parameter is no longer finite"
        if progress.diverged:
            what = "The training criterion is not a number (NAN) or is infinite"
        where = ", on every rank" if ranks.size > 1 else ""
        if 0 < len(first_on) < ranks.size:
            where = f", first on rank{'s' * (len(first_on) > 1)} {', '.join(map(str, first_on))}"
        good, bad = self._narrowed(good, bad)
        own = None
        with suppress(ExpctlError):  # Such as too little memory for all values at once.
            own = self._cause(good, bad)
        cause = next(filter(None, ranks.gather_all(own)), None) or self._overflow(bad)
        kept = f" The checkpoint of epoch {progress.epoch} is kept." if progress.epoch else ""
        return RankError(f"{what} in epoch {progress.epoch + 1}{where}. {cause}{kept}")

    def _narrowed(
        self, good: TrainingState, bad: TrainingState
    ) -> tuple[TrainingState, TrainingState]:
        """The states before and after the first update that is not finite."""
        while True:
            low, high = (self.epoch.updates_begun(each.progress.minibatch) for each in (good, bad))
            if high - low < 2:
                return good, bad
            state = good
            for done in self.method.train(
                good, self.epoch, int(self.epoch.bounds[(low + high) // 2])
            ):
                state = replace(done.state, progress=state.progress.after(done.sums, seconds=0))
            good, bad = (state, bad) if is_finite(state, self.method) else (good, state)

    def _cause(self, good: TrainingState, bad: TrainingState) -> str | None:
        """What this rank finds in its share of the one update between two states."""
        method, first, stop = self.method, good.progress.minibatch, bad.progress.minibatch
        ranks = Communicator() if isinstance(method, SingleProcess) else method.ranks
        share = Share.read(method.reader, ranks, self.epoch, Piece(first, stop, stop - first))
        if share.chunk is None or ranks.rank != method.ranks.rank:
            return None
        step, state, chunk = method.step, good.step, share.chunk
        for objective, descent in enumerate(step.descents):
            if descent.due_at is not None and not chunk.numbers[0, descent.due_at]:
                continue
            for place, number in enumerate((first + share.minibatches).tolist()):
                if origin := origin_in(Inspection(descent, state, chunk, place)):
                    own = self.epoch.minibatches[number : number + 1].share(ranks.rank, ranks.size)
                    return self._worded(origin, number, own.records)
            if not descent.last:
                _, totals, _ = step.gradients(objective, state, chunk, 0)
                state, _ = step.apply(objective, state, chunk, 0, totals)
        return None

    def _worded(self, origin: Origin, minibatch: int, records: Array) -> str:
        found = f"In minibatch {minibatch + 1}, {origin.what}."
        if len(chosen := records[origin.records]):
            unit, numbers = "record", self.data.numbers(chosen) + 1
            if table := self.data.table_rows():
                unit, numbers = "data row", table[0].take(chosen).dense().ravel()
            numbers = np.unique(numbers)
            listed = ", ".join(map(str, numbers[:_RECORDS_SHOWN]))
            more = f" and {n:,} more" if (n := len(numbers) - _RECORDS_SHOWN) > 0 else ""
            units = unit + "s" * (len(numbers) > 1)
            found += f" That is for {units} {listed}{more} of the training file, counted from 1."
        return f"{found} {origin.advice or _TOO_LARGE}"

    def _overflow(self, bad: TrainingState) -> str:
        """What is left to say where no op of the network is at fault."""
        lost = max(self.method.ranks.gather_all(self.method.step.lost_weights(bad.step)), key=len)
        update = f"The update from minibatch {bad.progress.minibatch}"
        found = f"{update} made {lost[0]} not finite" if lost else f"{update} overflowed"
        return f"{found}. {_TOO_LARGE}"
