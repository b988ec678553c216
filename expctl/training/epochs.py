"""What an epoch consists of: its minibatches, their updates, and the numbers of each update."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from expctl.backends.tf.optimizers.chunks import Updates
from expctl.core.errors import Refusal
from expctl.core.schedules import Moment, UpdateCount, constant
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches, Order, joined
from expctl.data.columns import offsets_of
from expctl.optim.base import UpdateSizes
from expctl.training.duration import Duration
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control, Position

MAX_PASSES = 100_000
MAX_RECORDS = 10**8
"""The most in an epoch that repeats the data, since an epoch's order is built in memory."""
_START = Position()


@dataclass(frozen=True)
class Epoch:
    """The minibatches between two validations."""

    number: int
    """The epoch's number, counted from 0."""
    minibatches: Minibatches
    bounds: Array
    """Update u sums minibatches bounds[u] to bounds[u + 1]."""
    scheduled: Array
    """For each update, the size of a full one by the keys: in samples, or in records."""
    configured: Array
    """That size in samples, which rates and momentum refer to."""
    rate: float | None
    """The rate per sample that `auto_adjust` puts in place of the schedule's."""
    start: Position
    end: Position
    cut_short: bool
    """Whether `max_steps` ends it before its time."""

    @property
    def updates(self) -> int:
        return len(self.bounds) - 1

    def updates_begun(self, minibatches: int) -> int:
        """How many of its updates have a part in its first so many minibatches."""
        return int(self.bounds.searchsorted(minibatches))


class EpochPlanner:
    """Works out any epoch from the seed, the schedules and its position. It fetches no records."""

    def __init__(self, spec: TrainingSpec) -> None:
        self._sgd, self._learners, self.order = spec.sgd, spec.learners, spec.order
        self.duration = Duration(spec.sgd, self.order)
        self._pass = lru_cache(1)(self._cut_pass)
        _check_passes(self.order, "sgd.epoch_size", self.order.epoch_size)
        if self._sgd.validate_every:
            size = min(self.order.samples_in(max(self._sgd.sizes.values)), self.order.pass_samples)
            _check_passes(self.order, "sgd.validate_every", self._sgd.validate_every, size)

    def epoch(self, number: int, control: Control, start: Position = _START) -> Epoch:
        """An epoch as scheduled, but for the rate or size that `auto_adjust` chose."""
        sgd, size = self._sgd, control.size
        if sgd.validate_every:
            count = self._allowed(start, whole := sgd.validate_every)
            minibatches, bounds, end = self._across_passes(start, count)
        else:
            minibatches = self.order.epoch(number, sgd.sizes if size is None else constant(size))
            bounds = self._grouped(minibatches)
            count = self._allowed(start, whole := len(bounds) - 1)
            minibatches, bounds = minibatches[: bounds[count]], bounds[: count + 1]
            end = Position(updates=start.updates + count)
        scheduled = sgd.sizes.at(self.moment(number, minibatches.starts[bounds[:-1]]))
        configured = scheduled = scheduled * sgd.accumulate
        if sgd.minibatch_records:
            samples = np.diff(offsets_of(minibatches.samples)[bounds])
            configured = scheduled * samples / np.diff(minibatches.bounds[bounds])
        sizes = scheduled, configured
        return Epoch(number, minibatches, bounds, *sizes, control.rate, start, end, count < whole)

    def _allowed(self, start: Position, updates: int) -> int:
        most = self._sgd.max_steps
        return min(updates, most - start.updates) if most else updates

    def _grouped(self, minibatches: Minibatches) -> Array:
        return np.append(np.arange(0, len(minibatches), self._sgd.accumulate), len(minibatches))

    def _across_passes(self, at: Position, updates: int) -> tuple[Minibatches, Array, Position]:
        """So many updates from a position on, with their bounds, and the position after them."""
        parts, groups, stop = [], [], at.updates + updates
        while at.updates < stop:
            whole = self._pass(at.passes, at.pass_began)
            bounds = self._grouped(whole)[at.updates - at.pass_began : stop - at.pass_began + 1]
            parts.append(whole[bounds[0] : bounds[-1]])
            groups.append(np.diff(bounds))
            at = at.changed(updates=at.updates + len(bounds) - 1)
            if bounds[-1] == len(whole):
                at = at.changed(passes=at.passes + 1, pass_began=at.updates)
        return joined(parts), offsets_of(np.concatenate(groups)), at

    def _cut_pass(self, number: int, began: int) -> Minibatches:
        """The minibatches of a pass that begins after so many updates."""
        group, every = self._sgd.accumulate, self._sgd.validate_every or 1
        return self.order.epoch(number, self._sgd.sizes, lambda k: (began + k // group) // every)

    def moment(self, epoch: int, samples: Array, updates: Array | None = None) -> Moment:
        """Where schedules are read in an epoch, after so many samples and updates in all."""
        sgd, fraction = self._sgd, samples / self.order.epoch_samples - epoch
        rules = bool(sgd.max_steps or sgd.validate_every)
        count = None if updates is None else UpdateCount(updates, self.duration.updates_by, rules)
        return Moment(epoch, samples, fraction, self.duration.epochs, count)

    def sizes(self, epoch: Epoch, first: int, stop: int, end: int | None = None) -> UpdateSizes:
        """The sizes of an epoch's updates `first` to `stop`. A probe may `end` within the last."""
        bounds, numbers = epoch.bounds[first : stop + 1].clip(0, end), np.arange(first, stop)
        samples = offsets_of(epoch.minibatches.samples[bounds[0] : bounds[-1]])
        starts = epoch.minibatches.starts[bounds[:-1]]
        return UpdateSizes(
            self.moment(epoch.number, starts, epoch.start.updates + numbers),
            np.diff(samples[bounds - bounds[0]]),
            epoch.configured[first:stop],
        )

    def adjusted_rate(self, epoch: Epoch, first: int, stop: int) -> Array | float | None:
        """The rate per sample that `auto_adjust` gives these updates, if it gives one."""
        if epoch.rate is None or not (self._sgd.minibatch_records and self._sgd.learning_rate):
            return epoch.rate
        return np.asarray(epoch.rate * epoch.scheduled[first:stop] / epoch.configured[first:stop])

    def updates(self, epoch: Epoch, first: int, stop: int) -> Updates:
        """The updates that minibatches `first` to `stop` make."""
        span = epoch.updates_begun(first), epoch.updates_begun(stop)
        minibatches, sizes = epoch.minibatches[first:stop], self.sizes(epoch, *span, stop)
        bounds = np.minimum(epoch.bounds[span[0] : span[1] + 1], stop) - first
        numbers = self._learners.numbers(sizes, self.adjusted_rate(epoch, *span))
        of_minibatch = epoch.start.updates + np.repeat(np.arange(*span), np.diff(bounds))
        moment = self.moment(epoch.number, minibatches.starts, of_minibatch)
        dropout = (self._sgd.dropout_rate or constant(0)).at(moment)
        return Updates(minibatches, bounds, numbers, sizes.moment.samples, dropout)


def _check_passes(order: Order, key: str, count: int, samples_each: int = 1) -> None:
    passes = max(1, min(MAX_PASSES, MAX_RECORDS / len(order.data)))
    if count > (most := -(-int(passes * order.pass_samples) // samples_each)):
        raise Refusal.of(
            key,
            f"is {count * samples_each / order.pass_samples:,.0f} passes over the "
            f"{order.pass_samples:,} samples of the data, which allow at most {most:,}; "
            "train for more epochs instead",
        )
