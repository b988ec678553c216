"""The figures that the log gives of one epoch. `runs/display/cntk_log.py` words them."""

import time
from dataclasses import replace

import numpy as np

from expctl.core.streams import Array
from expctl.evaluation.scores import Scores
from expctl.evaluation.totals import Totals
from expctl.optim.sgd import WithMomentum
from expctl.runs.display.cntk_log import EpochLines
from expctl.runs.training_results import SpanResult
from expctl.training.epochs import Epoch, EpochPlanner
from expctl.training.spec import TrainingSpec
from expctl.training.state import Progress


class EpochLog:
    """Logs an epoch as it begins or goes on, as its minibatches are done, and as it ends."""

    def __init__(
        self, spec: TrainingSpec, planner: EpochPlanner, epoch: Epoch, progress: Progress
    ) -> None:
        self._graph, self._epoch, self._records = spec.model.graph, epoch, bool(spec.sgd.log_every)
        self._lines = EpochLines(epoch.number + 1, max(planner.duration.epochs, epoch.number + 1))
        self._spans, self._clock = spec.triggers.logs(progress.minibatch), time.perf_counter()
        self._as_one = (spec.sgd.log_every or 0) > len(epoch.minibatches) and not epoch.cut_short
        """Whether it is shorter than a span, and so is recorded as one, with no line of its own."""
        if self._as_one:
            self._spans = replace(self._spans, every=len(epoch.minibatches))
        sizes, learners = planner.sizes(epoch, 0, epoch.updates), spec.learners
        shown = min(learners.learner_of.values(), default=0)
        rates = learners.rates(sizes, planner.adjusted_rate(epoch, 0, epoch.updates))[shown]
        self._per_sample = np.append(0, rates)
        """After so many updates, the section's rate, or if nothing follows that, a learner's."""
        written = learners.chains[shown].rate_on_mean
        self._on_mean = np.append(0, rates * sizes.configured) if written else None
        if epoch.updates:
            own = learners.chains[shown].optimizer
            kept = own.kept(sizes)[0] if isinstance(own, WithMomentum) else 0
            first = sizes.samples[0], sizes.configured[0]
            self._lines.began(rates[0], self._rates(1)[1], kept, *first)

    def _rates(self, updates: int) -> tuple[float, float | None]:
        """The rate per sample, and `learning_rate` if that is the key that was given."""
        on_mean = None if self._on_mean is None else float(f"{self._on_mean[updates]:.14g}")
        return float(self._per_sample[updates]), on_mean

    def stepped(self, before: int, sums: Array) -> list[SpanResult]:
        """Log the spans that end among the minibatches after `before`, which one call computed.

        With `log_every` they are also given back, for the records.
        """
        now, epoch, names = time.perf_counter(), self._epoch, self._graph.averaged
        each, self._clock = (now - self._clock) / len(sums), now
        results = []
        for first, last, table in self._spans.add(before, sums):
            scores, updates = (
                Totals(self._graph, names, table[:, :2]).scores,
                epoch.updates_begun(last),
            )
            norms = Totals(self._graph, names, table[:, 2:]).means if self._records else {}
            per_sample, on_mean = self._rates(updates)
            span = SpanResult(
                epoch.start.updates + updates,
                epoch.number + 1,
                last,
                scores.samples,
                scores.values,
                norms,
                on_mean,
                per_sample if on_mean is None else None,
            )
            if not self._as_one or last <= self._spans.first:
                seconds = each * (last - first + 1)
                self._lines.span(first, len(epoch.minibatches), span, scores, seconds)
            results.append(span)
        return results if self._records else []

    def trained(self, progress: Progress) -> None:
        """The rate is that of the epoch's last update, since a warm-up's first is 0."""
        scores, rates = progress.totals(self._graph).scores, self._rates(self._epoch.updates)
        self._lines.trained(scores, progress.samples + scores.samples, *rates, progress.seconds)

    def validated(self, scores: Scores) -> None:
        self._lines.validated(scores)
