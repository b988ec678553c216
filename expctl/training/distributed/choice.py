"""Which method trains which epoch."""

import logging

from expctl.core.errors import Refusal
from expctl.graph.analysis.statistics import across_records, lone_samples
from expctl.parallel.communicator import Communicator
from expctl.training.chunking import ChunkReader
from expctl.training.distributed.blockwise import Blockwise
from expctl.training.distributed.data_parallel import DataParallel
from expctl.training.distributed.method import ParallelMethod, SingleProcess
from expctl.training.spec import TrainingSpec
from expctl.training.state import Progress, StatePart

logger = logging.getLogger(__name__)


class MethodByEpoch:
    """`SingleProcess` before `sgd.parallel.start_epoch`, and from it the method that is set."""

    def __init__(self, spec: TrainingSpec, reader: ChunkReader, ranks: Communicator) -> None:
        self._start_epoch, self._several = spec.sgd.parallel.start_epoch, ranks.size > 1
        chosen = _chosen(spec, ranks)
        self._first, self._later = SingleProcess(spec, reader, ranks), chosen(spec, reader, ranks)
        # Only now are the launcher's ranks and the lengths of sequences known.
        sgd, sharing = spec.sgd, 1 if chosen is SingleProcess else ranks.size
        length = None if sgd.minibatch_records else spec.order.pass_samples / len(spec.data)
        if lone := list(
            lone_samples(spec.model.graph, int(min(sgd.sizes.values)), sharing, length)
        ):
            raise Refusal(lone)
        for node in across_records(spec.model.graph)[:1] if sharing > 1 else ():
            logger.warning(
                "The %s in %s sees only a rank's share of each minibatch, so %d ranks do not "
                "train as one process does.",
                *(node.op, node.owner, sharing),
            )

    def of_epoch(self, number: int) -> ParallelMethod:
        """The method of an epoch, counted from 0."""
        return self._later if number + 1 >= self._start_epoch else self._first

    def own_parts(self, progress: Progress) -> StatePart:
        """The parts of a state that differ between ranks at this point of training."""
        within = bool(progress.minibatch)
        method = self.of_epoch(progress.epoch if within else progress.epoch - 1)
        return method.own_parts(within_epoch=within) if self._several else StatePart.NONE


def _chosen(
    spec: TrainingSpec, ranks: Communicator
) -> type[SingleProcess | DataParallel | Blockwise]:
    options, wanted = spec.sgd.parallel, spec.settings.parallel_train
    if not (ranks.launched if wanted is None else wanted):
        if ranks.size > 1:
            logger.warning("parallel_train is false, so rank 0 trains alone.")
        elif options.changed:
            logger.warning("sgd.parallel is ignored without ranks or parallel_train: true.")
        return SingleProcess
    if options.method != "data_parallel":
        return Blockwise
    exchanges = ranks.size > 1 or options.gradient_bits or options.buffered_async
    return DataParallel if exchanges else SingleProcess
