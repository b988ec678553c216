"""`auto_adjust`: the rate and the minibatch size, once their schedules are used up."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from expctl.core.schedules import Moment, Steps
from expctl.runs.display import cntk_log
from expctl.runs.training_results import EpochResult
from expctl.training.auto_adjust.searches import search_rate, search_size
from expctl.training.options import AutoAdjust, SgdOptions
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control, TrainingState

Probe = Callable[[TrainingState, float, int | None, int], float]
"""The mean criterion from a state, at a rate and a minibatch size, over so many samples."""


@dataclass(frozen=True)
class _Verdict:
    control: Control
    roll_back: bool = False
    stop: str | None = None


@dataclass(frozen=True)
class AutoAdjuster:
    """Chooses before each epoch and judges after it. Without `auto_adjust` it changes no update."""

    sgd: SgdOptions
    options: AutoAdjust
    probe: Probe
    maximize: bool
    """Whether a higher control value is better."""
    samples_in: Callable[[float], int]
    """The samples of a minibatch of some size."""

    @classmethod
    def of(cls, spec: TrainingSpec, probe: Probe) -> "AutoAdjuster":
        options = spec.sgd.auto_adjust or AutoAdjust()
        direction = spec.selection.directions.get(options.metric or spec.model.graph.reported[0])
        return cls(spec.sgd, options, probe, direction == "higher", spec.order.samples_in)

    def before_epoch(self, state: TrainingState) -> TrainingState:
        """The state with the coming epoch's rate and size, or stopped. A begun one has its own."""
        if state.progress.minibatch or not self.sgd.auto_adjust:
            return state
        if self.options.rate == "after_epoch" and self.options.rollback and state.anchor is None:
            state = replace(state, anchor=state)
        verdict = self._choose(state)
        if verdict.stop:
            return state.changed(stopped=verdict.stop)
        return state.changed(control=verdict.control)

    def may_roll_back(self, state: TrainingState) -> bool:
        """Whether the epoch in progress is taken back if it diverges."""
        return state.anchor is not None and self._judges(state.progress.epoch)

    def after_epoch(
        self, state: TrainingState, result: EpochResult | None
    ) -> tuple[TrainingState, bool]:
        """The state to go on from, and whether it is the anchor. A diverged epoch has no result."""
        progress, anchor = state.progress, state.anchor
        earlier = anchor.progress.control if anchor else Control()
        verdict = self._judge(progress.epoch, progress.control, earlier, self._value(result))
        if verdict.roll_back and anchor:
            return anchor.changed(control=verdict.control, stopped=verdict.stop), True
        state = replace(
            state, anchor=anchor if (progress.epoch + 1) % self.options.interval else None
        )
        return state.changed(control=verdict.control, stopped=verdict.stop), False

    def _scheduled(self, epoch: int) -> tuple[float, int]:
        """The rate per sample and the minibatch size."""
        moment = Moment(epoch, np.zeros(1, np.int64), np.zeros(1), self.sgd.max_epochs or 1)
        sizes = self.sgd.sizes.at(moment)
        rates = self.sgd.rate_per_sample(moment, sizes * self.sgd.accumulate)
        return float(rates[0]), int(sizes[0])

    def _on_mean(self, epoch: int, rate: float) -> float | None:
        """A rate per sample as `learning_rate`, if that is the key that was given."""
        size = self._scheduled(epoch)[1] * self.sgd.accumulate
        return rate * size if self.sgd.learning_rate else None

    def _steers_rate(self, epoch: int) -> bool:
        schedule = self.sgd.learning_rate or self.sgd.learning_rate_per_sample
        explicit = sum(schedule.repeats) if isinstance(schedule, Steps) else 0
        return self.options.rate != "none" and epoch >= explicit

    def _judges(self, epoch: int) -> bool:
        """Whether a verdict follows this epoch, counted from 0."""
        due = (epoch + 1) % self.options.interval == 0
        return self.options.rate == "after_epoch" and due and self._steers_rate(epoch)

    def _choose(self, state: TrainingState) -> _Verdict:
        """The rate and size for the coming epoch."""
        progress, probe = state.progress, partial(self.probe, state)
        options, control, epoch = self.options, progress.control, progress.epoch
        scheduled, size = self._scheduled(epoch)
        samples = min(
            options.search_samples or 500 * self.samples_in(size), self.sgd.epoch_size or 2**62
        )
        rate = former = (
            scheduled if control.rate is None or not self._steers_rate(epoch) else control.rate
        )
        if options.rate == "before_epoch" and self._steers_rate(epoch):
            rate = search_rate(
                lambda tried: probe(tried, None, samples),
                options,
                size=size,
                share=math.sqrt(samples / self.sgd.epoch_size) if self.sgd.epoch_size else 0.3,
                accepted=control.accepted,
                earlier=control.searched,
                refine=epoch < options.best_search_epochs,
            )
            cntk_log.rate_found(epoch + 1, rate, self._on_mean(epoch, rate))
            control = control.changed(searched=(*control.searched, rate)[-options.previous_rates :])
        if options.rate != "none":
            control = control.changed(rate=rate)
            if rate < options.min_learning_rate_per_sample:
                return _Verdict(
                    control, stop=f"the rate per sample, {rate:.3g}, is below its minimum"
                )
        if options.minibatch and epoch >= sum(self.sgd.sizes.repeats):
            change = rate / former if former else 1
            chosen = self._size(epoch, control.size, change, lambda n: probe(rate, int(n), samples))
            cntk_log.size_found(epoch + 1, chosen)
            control = control.changed(size=chosen)
        return _Verdict(control)

    def _size(
        self, epoch: int, previous: int | None, change: float, probe: Callable[[float], float]
    ) -> int:
        options, (now, size), (first, _) = self.options, self._scheduled(epoch), self._scheduled(0)
        slowed = math.sqrt((now / first if first else 1) * change)
        low, high = size / slowed if 0 < slowed < 1 else size, options.minibatch_max
        if epoch >= 2 and previous:
            if (
                epoch + 1 > options.minibatch_frequency
                and (epoch + 1) % options.minibatch_frequency
            ):
                return previous
            low, high = max(low, previous / 2), min(high, 2 * previous)
        return search_size(probe, low, high, options.minibatch_margin)

    def _value(self, result: EpochResult | None) -> float:
        """An epoch's control value; NaN if it has none."""
        if result is None:
            return math.nan
        scores = (result.validation if self.options.use_validation else None) or result.metrics
        value = scores.get(self.options.metric or next(iter(scores), ""), math.nan)
        return value if math.isfinite(value) else math.nan

    def _judge(self, epoch: int, control: Control, anchor: Control, value: float) -> _Verdict:
        """Judge an epoch. `anchor` is the control state that a rollback would return to."""
        options, recent, accepted = self.options, (*control.recent, value), control.accepted
        if (epoch + 1) % options.interval:
            return _Verdict(control.changed(recent=recent))
        mean = sum(recent) / len(recent)
        kept = control.changed(recent=(), accepted=accepted if math.isnan(mean) else mean)
        if not self._judges(epoch):
            return _Verdict(kept)
        assert control.rate is not None
        gain = None if accepted is None else (mean - accepted) * (1 if self.maximize else -1)
        scale = abs(accepted or 0)
        poor = math.isnan(mean) or (gain is not None and gain <= options.reduce_below * scale)
        roll_back = options.rollback and (math.isnan(mean) or (gain or 0) < 0)
        rate = min(anchor.rate or control.rate, control.rate) if roll_back else control.rate
        result = anchor.changed(reduced=control.reduced) if roll_back else kept
        if options.continue_reduce and poor and control.reduced:
            return _Verdict(result, roll_back, "the criterion no longer improves as the rate falls")
        if poor or roll_back or (options.continue_reduce and control.reduced):
            rate *= options.decrease_factor
            cntk_log.rate_changed(rate, self._on_mean(epoch + 1, rate), reduced=True)
            result = result.changed(reduced=True)
        elif (
            gain is not None
            and options.increase_above is not None
            and gain > options.increase_above * scale
        ):
            rate *= options.increase_factor
            cntk_log.rate_changed(rate, self._on_mean(epoch + 1, rate), reduced=False)
        return _Verdict(result.changed(rate=rate), roll_back)
