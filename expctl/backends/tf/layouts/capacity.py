"""The sizes that minibatches are filled up to, so that one compiled program takes them all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import offsets_of


class Room(NamedTuple):
    """What a minibatch has room for on one sequence axis."""

    steps: int
    """The steps of all its sequences together."""
    longest: int


@dataclass(frozen=True)
class Capacity:
    records: int
    axes: tuple[tuple[str, Room], ...] = ()

    @classmethod
    def holding(cls, bounds: Array, lengths: Mapping[str, Array], bits: int = 3) -> "Capacity":
        """Room for each of some minibatches, rounded up so that others like them fit too.

        Minibatch k has the records `bounds[k]` to `bounds[k + 1]`, of these lengths on each axis.
        """

        def room(each: Array) -> Room:
            steps = np.diff(offsets_of(each)[bounds]).max()
            return Room(rounded(steps, bits), rounded(each.max(initial=0), bits))

        axes = tuple((axis, room(each)) for axis, each in sorted(lengths.items()))
        return cls(rounded(np.diff(bounds).max(), bits), axes)

    def room(self, axis: str) -> Room:
        return dict(self.axes)[axis]

    def rows(self, axis: str | None) -> int:
        """The rows of a stream on this sequence axis, or of one on none."""
        return self.room(axis).steps if axis else self.records


def rounded(size: int, bits: int = 1) -> int:
    """The next number from `size` on, and from 1, that has zeros after its first so many bits."""
    size = max(int(size), 1)
    unit = 1 << max(size.bit_length() - bits, 0)
    return -(-size // unit) * unit
