"""`auto_adjust`: the rate and the minibatch size, once their schedules are used up."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from expctl.core.schedules import Moment, Steps
from expctl.training.auto_adjust.searches import search_rate, search_size
from expctl.training.learners import scheduled_rate
from expctl.training.options import AutoAdjust, SgdOptions
from expctl.training.state import Control, Progress

logger = logging.getLogger(__name__)

Trial = Callable[[float, int | None, int], float]
"""The mean criterion over so many of the coming samples, at a rate and a minibatch size."""


@dataclass(frozen=True)
class Verdict:
    control: Control
    roll_back: bool = False
    stop: str | None = None


@dataclass(frozen=True)
class Controller:
    sgd: SgdOptions
    options: AutoAdjust
    maximize: bool = False
    """Whether a higher control value is better."""

    def _scheduled(self, epoch: int) -> tuple[float, int]:
        """The rate per sample and the minibatch size."""
        moment = Moment(epoch, np.zeros(1, np.int64), np.zeros(1), self.sgd.max_epochs or 1)
        sizes = self.sgd.minibatch_size.at(moment)
        return float(scheduled_rate(self.sgd, moment, sizes * self.sgd.accumulate)[0]), int(
            sizes[0]
        )

    def steers_rate(self, epoch: int) -> bool:
        schedule = self.sgd.learning_rate or self.sgd.learning_rate_per_sample
        explicit = sum(schedule.repeats) if isinstance(schedule, Steps) else 0
        return self.options.rate != "none" and epoch >= explicit

    def judges(self, epoch: int) -> bool:
        """Whether a verdict follows this epoch, counted from 0."""
        due = (epoch + 1) % self.options.interval == 0
        return self.options.rate == "after_epoch" and due and self.steers_rate(epoch)

    def before(self, progress: Progress, trial: Trial) -> Verdict:
        """The rate and size for the coming epoch."""
        options, control, epoch = self.options, progress.control, progress.epoch
        scheduled, size = self._scheduled(epoch)
        samples = min(options.search_samples or 500 * size, self.sgd.epoch_size or 2**62)
        rate = former = (
            scheduled if control.rate is None or not self.steers_rate(epoch) else control.rate
        )
        if options.rate == "before_epoch" and self.steers_rate(epoch):
            rate = search_rate(
                lambda tried: trial(tried, None, samples),
                options,
                size=size,
                share=math.sqrt(samples / self.sgd.epoch_size) if self.sgd.epoch_size else 0.3,
                accepted=control.accepted,
                earlier=control.searched,
                refine=epoch < options.best_search_epochs,
            )
            logger.info(
                "The search before epoch %d chose learningRatePerSample = %.8g", epoch + 1, rate
            )
            control = control.changed(searched=(*control.searched, rate)[-options.previous_rates :])
        if options.rate != "none":
            control = control.changed(rate=rate)
            if rate < options.min_learning_rate_per_sample:
                return Verdict(
                    control, stop=f"the rate per sample, {rate:.3g}, is below its minimum"
                )
        if options.minibatch and epoch >= sum(self.sgd.minibatch_size.repeats):
            change = rate / former if former else 1
            chosen = self._size(epoch, control.size, change, lambda n: trial(rate, int(n), samples))
            logger.info("Epoch %d has minibatchSize = %d", epoch + 1, chosen)
            control = control.changed(size=chosen)
        return Verdict(control)

    def _size(
        self, epoch: int, previous: int | None, change: float, trial: Callable[[float], float]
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
        return search_size(trial, low, high, options.minibatch_margin)

    def value(self, training: Mapping[str, float], validation: Mapping[str, float] | None) -> float:
        """An epoch's control value; NaN if it has none."""
        scores = validation if validation and self.options.use_validation else training
        value = scores.get(self.options.metric or next(iter(scores), ""), math.nan)
        return value if math.isfinite(value) else math.nan

    def after(self, epoch: int, control: Control, anchor: Control, value: float) -> Verdict:
        """Judge an epoch. `anchor` is the control state that a rollback would return to."""
        options, recent, accepted = self.options, (*control.recent, value), control.accepted
        if (epoch + 1) % options.interval:
            return Verdict(control.changed(recent=recent))
        mean = sum(recent) / len(recent)
        kept = control.changed(recent=(), accepted=accepted if math.isnan(mean) else mean)
        if not self.judges(epoch):
            return Verdict(kept)
        assert control.rate is not None
        gain = None if accepted is None else (mean - accepted) * (1 if self.maximize else -1)
        scale = abs(accepted or 0)
        poor = math.isnan(mean) or (gain is not None and gain <= options.reduce_below * scale)
        roll_back = options.rollback and (math.isnan(mean) or (gain or 0) < 0)
        rate = min(anchor.rate or control.rate, control.rate) if roll_back else control.rate
        result = anchor.changed(reduced=control.reduced) if roll_back else kept
        if options.continue_reduce and poor and control.reduced:
            return Verdict(result, roll_back, "the criterion no longer improves as the rate falls")
        if poor or roll_back or (options.continue_reduce and control.reduced):
            rate *= options.decrease_factor
            logger.info("learnRatePerSample reduced to %.8g", rate)
            result = result.changed(reduced=True)
        elif (
            gain is not None
            and options.increase_above is not None
            and gain > options.increase_above * scale
        ):
            rate *= options.increase_factor
            logger.info("learnRatePerSample increased to %.8g", rate)
        return Verdict(result.changed(rate=rate), roll_back)
