"""The ranks of one training: the method of each epoch, and what they must agree on."""

import logging
from collections.abc import Iterator

import numpy as np

from expctl.backends.tf.stepper import State
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.signals import StopRequest
from expctl.core.streams import Array
from expctl.graph.analysis.statistics import lone_samples
from expctl.parallel.communicator import Communicator
from expctl.parallel.faults import RankError
from expctl.training.distributed.methods import Alone, DataParallel, InBlocks
from expctl.training.state import Progress
from expctl.training.worker import Epoch, Worker

logger = logging.getLogger(__name__)


class Team:
    def __init__(self, worker: Worker, ranks: Communicator) -> None:
        self.ranks, self._spec = ranks, worker.spec
        self._options = options = worker.spec.sgd.parallel
        self._alone = self._together = Alone(worker, ranks)
        self._diverged: list[int] = []
        wanted = worker.spec.settings.parallel_train
        if not (ranks.launched if wanted is None else wanted):
            if ranks.size > 1:
                logger.warning("parallel_train is false, so rank 0 trains alone.")
            elif options.changed:
                logger.warning("sgd.parallel is ignored without ranks or parallel_train: true.")
        elif options.method != "data_parallel":
            self._together = InBlocks(worker, ranks)
        elif ranks.size > 1 or options.gradient_bits or options.buffered_async:
            self._together = DataParallel(worker, ranks)
        self._check_batch_norms(worker.order.pass_samples / len(worker.spec.data))

    def _check_batch_norms(self, record_samples: float) -> None:
        """Only now are the launcher's ranks and the lengths of sequences known."""
        spec, ranks = self._spec, 1 if self._together is self._alone else self.ranks.size
        size = int(min(spec.sgd.minibatch_size.values))
        if problems := list(lone_samples(spec.model.graph, size, ranks, record_samples)):
            raise Refusal(problems)

    def check_alike(self) -> None:
        """Hosts may hold different files under one path."""
        own = self._spec.identity
        first = self.ranks.broadcast(own)
        if differing := [key for key in own if own[key] != first.get(key)]:
            raise ExpctlError(f"not the same as on rank 0: {', '.join(differing)}")

    def run(
        self, state: State, epoch: Epoch, first: int = 0, stop: int | None = None
    ) -> Iterator[tuple[State, Array]]:
        """As `Worker.run`. The sums are those of all ranks, so all take the same decisions."""
        method, end = self._method(epoch.number), len(epoch.minibatches) if stop is None else stop
        if method is not self._alone and stop is None:
            logger.debug("Starting minibatch loop, %s.", self._description(epoch))
        self._diverged = []
        for tensors, own in method.run(state, epoch, first, end):
            if self.ranks.size == 1:
                yield tensors, own
                continue
            sums = np.array(self.ranks.gather_all(own), np.float64)
            if (lost := ~np.isfinite(sums[:, :, 0, 0])).any():
                self._diverged = np.flatnonzero(lost[:, lost.any(0).argmax()]).tolist()
            with np.errstate(all="ignore"):
                total = sums.sum(0)
            yield tensors, total

    def stop_signal(self, stop: StopRequest) -> int:
        """The number of a signal that any rank has had, or 0."""
        return max(self.ranks.gather_all(stop.number))

    def own(self, progress: Progress) -> tuple[str, ...]:
        """The prefixes of the tensors that differ between ranks at this point."""
        within = bool(progress.minibatch)
        method = self._method(progress.epoch if within else progress.epoch - 1)
        return method.own(within_epoch=within) if self.ranks.size > 1 else ()

    def divergence(self, progress: Progress, *, criterion: bool) -> RankError:
        what = "A parameter is no longer finite"
        if criterion:
            what = "The training criterion is not a number (NAN) or is infinite"
        where = ", on every rank" if self.ranks.size > 1 else ""
        if 0 < len(found := self._diverged) < self.ranks.size:
            where = f", first on rank{'s' * (len(found) > 1)} {', '.join(map(str, found))}"
        kept = f" The checkpoint of epoch {progress.epoch} is kept." if progress.epoch else ""
        return RankError(
            f"{what} in epoch {progress.epoch + 1}{where}. Try a lower learning rate, "
            f"sgd.clip_threshold, or normalize() on the inputs.{kept}"
        )

    def _method(self, epoch: int) -> Alone:
        return self._together if epoch + 1 >= self._options.start_epoch else self._alone

    def _description(self, epoch: Epoch) -> str:
        """In CNTK's words."""
        options, ranks = self._options, self.ranks
        method = f"{options.method.title().replace('_', '')}SGD"
        facts = f"myRank = {ranks.rank}, numNodes = {ranks.size}"
        if isinstance(self._together, DataParallel):
            for bits in self._together.bits(epoch, epoch.minibatches.starts[:1]):
                facts += f", numGradientBits = {bits}"
        late = isinstance(self._together, DataParallel) and options.buffered_async
        buffered = ", BufferedAsyncGradientAggregation is ENABLED" * late
        return f"{method} training ({facts}){buffered}, distributed reading is ENABLED"
