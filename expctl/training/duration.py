"""How long a training is, in updates and in epochs, whichever of the two the keys give."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from expctl.data.batching.order import Order
from expctl.data.dataset import DataSet
from expctl.training.options import SgdOptions

_COUNTED_EPOCHS, _COUNTED_UPDATES = 1000, 10**6
"""Epochs that differ in their updates are counted this far, and beyond it taken to be alike."""


def order_of(data: DataSet, sgd: SgdOptions, seed: int | None, bucket: bool) -> Order:
    """The order in which a training reads its data. With no seed, that is the file's."""
    by_records = sgd.minibatch_records is not None
    return Order(data, sgd.epoch_size, seed, bucket, sgd.truncation_length, by_records)


class Duration:
    """Converts between epochs and updates. It cuts the data only where the keys do not say."""

    def __init__(self, sgd: SgdOptions, order: Order) -> None:
        self._sgd, self._order = sgd, order
        self.updates_by = cache(self._updates_by)
        """The updates in so many epochs, or with None in all of training."""

    @cached_property
    def epochs(self) -> int:
        """The most epochs that are trained."""
        if known := self._sgd.known_epochs:
            return known
        steps = self.updates_by(None)
        ends, each = self._counted(lambda ends: ends[-1] >= steps)
        return len(ends) - 1 + max(math.ceil((steps - ends[-1]) / each), 0)

    def _updates_by(self, epochs: float | None) -> float:
        sgd = self._sgd
        if epochs is None:
            return sgd.max_steps or self.updates_by(sgd.max_epochs or 0)
        if sgd.validate_every or not epochs:
            return epochs * (sgd.validate_every or 0)
        ends, each = self._counted(lambda ends: len(ends) > epochs)
        beyond = max(epochs - len(ends) + 1, 0)
        return float(np.interp(epochs, range(len(ends)), ends)) + beyond * each

    def _counted(self, enough: Callable[[list[int]], bool]) -> tuple[list[int], float]:
        """The updates by the end of epochs 0, 1 and so on, and those of each later epoch."""
        order, sizes, ends = replace(self._order), self._sgd.sizes, [0]
        while not enough(ends) and len(ends) <= _COUNTED_EPOCHS and ends[-1] < _COUNTED_UPDATES:
            count = -(-len(order.epoch(len(ends) - 1, sizes)) // self._sgd.accumulate)
            ends.append(ends[-1] + count)
            if order.cuts_alike and sizes.every is None and len(ends) - 1 > sum(sizes.repeats[:-1]):
                return ends, count
        half = (len(ends) - 1) // 2
        return ends, max((ends[-1] - ends[half]) / (len(ends) - 1 - half), 1 / _COUNTED_EPOCHS)
