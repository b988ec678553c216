"""What the log says about one epoch of training."""

import logging
import math
import time

from expctl.core.streams import Array
from expctl.core.updates import Coefficients
from expctl.evaluation.scores import Scores
from expctl.evaluation.totals import Spans, Totals
from expctl.training.worker import Epoch, Worker

logger = logging.getLogger(__name__)


class EpochLog:
    def __init__(self, worker: Worker, epoch: Epoch, done: int) -> None:
        spec, self._epoch = worker.spec, epoch
        self._graph, sgd = spec.model.graph, spec.sgd
        self._label = f"Epoch[{epoch.number + 1:2d} of {spec.max_epochs}]"
        every = sgd.log_every if sgd.log_every is not None else 10 * (spec.settings.trace_level > 0)
        self._spans, self._clock = Spans(every, sgd.log_first, done), time.perf_counter()
        self._rate = 0.0
        """That of the last update, since a warm-up's first is 0."""
        if count := len(epoch.minibatches):
            last = worker.updates(epoch, (count - 1) // sgd.accumulate * sgd.accumulate, count)
            self._rate = Coefficients(*last.coefficients[0, 0]).rate
            first = Coefficients(*worker.updates(epoch, 0, sgd.accumulate).coefficients[0, 0])
            constant = -first.samples / math.log(first.momentum) if 0 < first.momentum < 1 else 0
            size = epoch.configured[0] * sgd.accumulate
            logger.debug(
                "Starting Epoch %d: learning rate per sample = %f  effective momentum = %f  "
                "momentum as time constant = %.1f samples",
                epoch.number + 1,
                first.rate,
                first.momentum ** (size / first.samples),
                constant,
            )

    def minibatches(self, done: int, sums: Array) -> None:
        """Log the spans that end among the minibatches after `done`, which one call computed."""
        now = time.perf_counter()
        each, self._clock = (now - self._clock) / len(sums), now
        for first, last, table in self._spans.add(done, sums):
            totals = Totals(self._graph, self._graph.averaged, table)
            seconds = each * (last - first + 1)
            logger.info(
                " %s-Minibatch[%4d-%4d, %2.2f%%]: %s; time = %.4fs; samplesPerSecond = %.1f",
                self._label,
                first,
                last,
                100 * last / len(self._epoch.minibatches),
                totals.scores.items(),
                seconds,
                totals.samples / seconds,
            )

    def trained(self, totals: Totals, seen: int, seconds: float) -> None:
        logger.info(
            "Finished %s: [Training] %s; totalSamplesSeen = %d; learningRatePerSample = %.8g; "
            "epochTime=%.6gs",
            self._label,
            totals.scores.items(),
            seen,
            self._rate,
            seconds,
        )

    def validated(self, scores: Scores) -> None:
        logger.info("Finished %s: [Validate] %s", self._label, scores.items())
