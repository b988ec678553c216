"""What the minibatches of a compiled step are filled up to."""

from collections.abc import Sequence

import numpy as np

from expctl.backends.tf.feeds import Feed, axis_lengths
from expctl.backends.tf.layouts.capacity import Capacity, Needs, Room
from expctl.data.batching.order import Minibatches, Order
from expctl.data.columns import offsets_of


class Padding:
    """One capacity serves all of an epoch, so a result does not depend on where chunks are cut.

    It is rounded up, so that the next epoch most likely runs the same program.
    """

    def __init__(self, order: Order, feeds: Sequence[Feed]) -> None:
        self._order = order
        self._lengths = axis_lengths(feeds, order.data, np.arange(len(order.data)))
        self._known: tuple[Minibatches | None, dict[tuple[int, int], Capacity]] = None, {}

    def capacity(self, epoch: Minibatches, size: int, ranks: int) -> Capacity:
        """Room for any rank's share of any of an epoch's minibatches up to this size."""
        order = self._order
        if order.lengths is None and not self._lengths:
            return Capacity(-(-min(size, len(order.data), order.epoch_samples) // ranks))
        latest, known = self._known
        if latest is not epoch:
            self._known = _, known = epoch, {}
        if (size, ranks) not in known:
            needs = self._needs(epoch[np.flatnonzero(epoch.sizes <= size)], ranks)
            whole = self._trimmed(Capacity.holding(needs), size, ranks)
            known[size, ranks] = whole.shaped_for(needs)
        return known[size, ranks]

    def _needs(self, minibatches: Minibatches, ranks: int) -> Needs:
        numbers = np.repeat(np.arange(len(minibatches)), np.diff(minibatches.bounds))
        shares = numbers * ranks + minibatches.owners(ranks)
        by_share, windows = np.argsort(shares, kind="stable"), minibatches.windows
        lengths = {
            axis: each[minibatches.records] if windows is None else windows[:, 1] - windows[:, 0]
            for axis, each in self._lengths.items()
        }
        bounds = offsets_of(np.bincount(shares))
        return Needs.of(bounds, {axis: each[by_share] for axis, each in lengths.items()})

    def _trimmed(self, needed: Capacity, size: int, ranks: int) -> Capacity:
        """Without the room that no minibatch of any epoch can use."""
        order, records, axes = self._order, needed.records, []
        shortest = max((int(each.min()) for each in self._lengths.values()), default=0)
        if not order.truncation and (order.by_records or shortest):
            most = size if order.by_records else max(size // shortest, 1)
            records = min(records, -(-most // ranks))
        for axis, room in needed.axes:
            longest = max(int(self._lengths[axis].max()), 1)
            longest = min(longest, order.truncation or longest)
            steps = min(room.steps, records * longest)
            if not (order.by_records or order.truncation):
                steps = min(steps, max(size, longest))
            axes.append((axis, Room(steps, longest)))
        return Capacity(records, tuple(axes))
