"""The sizes that minibatches are filled up to, so that one compiled program takes them all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import offsets_of

_WASTE = np.array([8, 2])
"""How many times the largest minibatch's a capacity's records · longest may be, and the same with
longest². They size a loop's work and attention's weights."""


class Room(NamedTuple):
    """What a minibatch has room for on one sequence axis."""

    steps: int
    """The steps of all its sequences together."""
    longest: int


@dataclass(frozen=True)
class Needs:
    """The sizes of some minibatches: an entry for each, on each sequence axis."""

    records: Array
    steps: Mapping[str, Array]
    longest: Mapping[str, Array]

    @classmethod
    def of(cls, bounds: Array, lengths: Mapping[str, Array]) -> "Needs":
        """Minibatch k has the records `bounds[k]` to `bounds[k + 1]`, of these lengths."""
        records = np.diff(bounds)
        steps = {axis: np.diff(offsets_of(each)[bounds]) for axis, each in lengths.items()}
        longest = {
            axis: np.maximum.reduceat(np.append(each, 0), bounds[:-1]) * (records > 0)
            for axis, each in lengths.items()
        }
        return cls(records, steps, longest)


@dataclass(frozen=True)
class Capacity:
    records: int
    axes: tuple[tuple[str, Room], ...] = ()
    shapes: tuple["Capacity", ...] = ()
    """If some minibatches have many short sequences and others a few long ones, as with `bucket`,
    the smaller capacities of which each takes the first that it fits."""

    @classmethod
    def holding(cls, needs: Needs, bits: int = 3) -> "Capacity":
        """Room for each of some minibatches, rounded up so that others like them fit too."""
        axes = tuple(
            (axis, Room(rounded(steps.max(), bits), rounded(needs.longest[axis].max(), bits)))
            for axis, steps in sorted(needs.steps.items())
        )
        return cls(rounded(needs.records.max(), bits), axes)

    def shaped_for(self, needs: Needs) -> "Capacity":
        """With `shapes`, if these minibatches would leave most of it empty."""
        if not self.axes:
            return self
        own = needs.records * np.maximum.reduce([*needs.longest.values()]) ** np.array([[1], [2]])
        allowed, longest = _WASTE * own.max(1), max(room.longest for _, room in self.axes)
        halvings = range(longest.bit_length())
        rungs = [self._up_to(-(-longest >> times)) for times in halvings]
        rung_of = sum(rung._holds(needs) for rung in rungs) - 1
        shapes: list[Capacity] = []
        for at in np.unique(rung_of):
            records = min(rounded(needs.records[rung_of == at].max(), 2), self.records)
            if shapes and (records * shapes[-1]._grid <= allowed).all():
                shapes[-1] = replace(shapes[-1], records=max(records, shapes[-1].records))
            else:
                shapes.append(replace(rungs[at], records=records))
        return replace(self, shapes=(*shapes,)) if len(shapes) > 1 else self

    @property
    def _grid(self) -> Array:
        return np.asarray(max(room.longest for _, room in self.axes) ** np.array([1, 2]))

    def _up_to(self, longest: int) -> "Capacity":
        axes = tuple((axis, Room(x.steps, min(x.longest, longest))) for axis, x in self.axes)
        return Capacity(self.records, axes)

    def _holds(self, needs: Needs) -> Array:
        fits = needs.records <= self.records
        for axis, room in self.axes:
            fits &= (needs.steps[axis] <= room.steps) & (needs.longest[axis] <= room.longest)
        return fits

    @property
    def choices(self) -> tuple["Capacity", ...]:
        return self.shapes or (self,)

    def choose(self, needs: Needs) -> Array:
        """For each minibatch, the number of its capacity among the `choices`."""
        fits = np.array([each._holds(needs) for each in self.choices])
        assert fits.any(0).all(), "the data's records are longer than its `lengths` say"
        first: Array = fits.argmax(0).astype(np.int32)
        return first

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
