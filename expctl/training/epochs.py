"""What an epoch consists of: its minibatches, their updates, and the numbers of each update."""

from dataclasses import dataclass

import numpy as np

from expctl.backends.tf.optimizers.chunks import Updates
from expctl.core.errors import Refusal
from expctl.core.schedules import Moment, constant
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches, Order
from expctl.optim.base import UpdateSizes
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control

MAX_PASSES = 100_000
MAX_RECORDS = 10**8
"""The most in an epoch that repeats the data, since an epoch's order is built in memory."""


@dataclass(frozen=True)
class Epoch:
    """The minibatches between two validations."""

    number: int
    """Counted from 0."""
    minibatches: Minibatches
    configured: Array
    """For each minibatch, the size that rates and momentum refer to."""
    rate: float | None
    """The rate per sample that `auto_adjust` puts in place of the schedule's."""


class EpochPlanner:
    """Works out any epoch from the seed and the schedules. It fetches no records."""

    def __init__(self, spec: TrainingSpec) -> None:
        self._sgd, self._learners, self._max_epochs = spec.sgd, spec.learners, spec.max_epochs
        sgd, seed = spec.sgd, spec.settings.seed if spec.shuffle else None
        self.order = Order(spec.data, sgd.epoch_size, seed, spec.bucket, sgd.truncation_length)
        _check_passes(self.order)

    def epoch(self, number: int, control: Control) -> Epoch:
        """An epoch as scheduled, but for the rate or size that `auto_adjust` chose."""
        scheduled, size = self._sgd.minibatch_size, control.size
        minibatches = self.order.epoch(number, scheduled if size is None else constant(size))
        configured = scheduled.at(self.moment(number, minibatches.starts))
        return Epoch(number, minibatches, configured, control.rate)

    def moment(self, epoch: int, samples: Array) -> Moment:
        """Where schedules are read in an epoch, after so many samples since training began."""
        return Moment(epoch, samples, samples / self.order.epoch_samples - epoch, self._max_epochs)

    def sizes(self, epoch: Epoch, first: int, stop: int) -> UpdateSizes:
        """The sizes of the updates that minibatches `first` to `stop` make."""
        group, minibatches = self._sgd.accumulate, epoch.minibatches[first:stop]
        firsts = np.arange(0, len(minibatches), group)
        return UpdateSizes(
            self.moment(epoch.number, minibatches.starts[firsts]),
            np.add.reduceat(minibatches.samples, firsts),
            epoch.configured[first + firsts] * group,
        )

    def updates(self, epoch: Epoch, first: int, stop: int) -> Updates:
        """The updates that minibatches `first` to `stop` make."""
        minibatches, sizes = epoch.minibatches[first:stop], self.sizes(epoch, first, stop)
        bounds = np.append(np.arange(0, len(minibatches), self._sgd.accumulate), len(minibatches))
        numbers = self._learners.numbers(sizes, epoch.rate)
        moment = self.moment(epoch.number, minibatches.starts)
        dropout = (self._sgd.dropout_rate or constant(0)).at(moment)
        return Updates(minibatches, bounds, numbers, sizes.moment.samples, dropout)


def _check_passes(order: Order) -> None:
    passes = max(1, min(MAX_PASSES, MAX_RECORDS / len(order.data)))
    if order.epoch_size > (most := int(passes * order.pass_samples)):
        raise Refusal.of(
            "sgd.epoch_size",
            f"is {order.epoch_size / order.pass_samples:,.0f} passes over the "
            f"{order.pass_samples:,} samples of the data, which allow at most {most:,}; "
            "train for more epochs instead",
        )
