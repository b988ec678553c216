"""The figures that the log gives of one epoch. `runs/display/cntk_log.py` words them."""

import time

from expctl.core.streams import Array
from expctl.evaluation.scores import Scores
from expctl.evaluation.totals import Totals
from expctl.optim.sgd import WithMomentum
from expctl.runs.display.cntk_log import EpochLines
from expctl.training.epochs import Epoch, EpochPlanner
from expctl.training.spec import TrainingSpec
from expctl.training.state import Progress


class EpochLog:
    """Logs an epoch as it begins or goes on, as its minibatches are done, and as it ends."""

    def __init__(
        self, spec: TrainingSpec, planner: EpochPlanner, epoch: Epoch, progress: Progress
    ) -> None:
        self._graph, self._count = spec.model.graph, len(epoch.minibatches)
        self._lines = EpochLines(epoch.number + 1, spec.max_epochs)
        self._spans, self._clock = spec.triggers.logs(progress.minibatch), time.perf_counter()
        self._rate = 0.0
        """The rate of the epoch's last update, since a warm-up's first is 0."""
        if self._count:
            sizes = planner.sizes(epoch, 0, self._count)
            rates, own = (
                spec.learners.rates(sizes, epoch.rate)[0],
                spec.learners.chains[0].optimizer,
            )
            kept = own.kept(sizes)[0] if isinstance(own, WithMomentum) else 0
            self._lines.began(rates[0], kept, sizes.samples[0], sizes.configured[0])
            self._rate = rates[-1]

    def stepped(self, before: int, sums: Array) -> None:
        """Log the spans that end among the minibatches after `before`, which one call computed."""
        now = time.perf_counter()
        each, self._clock = (now - self._clock) / len(sums), now
        for first, last, table in self._spans.add(before, sums):
            scores = Totals(self._graph, self._graph.averaged, table).scores
            self._lines.span(first, last, self._count, scores, each * (last - first + 1))

    def trained(self, progress: Progress) -> None:
        scores = progress.totals(self._graph).scores
        self._lines.trained(scores, progress.samples + scores.samples, self._rate, progress.seconds)

    def validated(self, scores: Scores) -> None:
        self._lines.validated(scores)
