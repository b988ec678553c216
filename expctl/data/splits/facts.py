"""What a split goes by: each record's class, group, time, or the data set that the file names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from expctl.core.streams import Array


@dataclass(frozen=True)
class Labels:
    """A label for each record, out of some values."""

    codes: Array
    """Each record's code, from 0, with none unused."""
    name: Callable[[int], str]
    """A code's value, as the file spells it."""

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class Facts:
    """All but `usable` are of the usable records alone."""

    path: str
    usable: Array
    """For each record of the file, whether it has all that the split needs."""
    classes: Labels | None = None
    groups: Labels | None = None
    named: Labels | None = None
    times: tuple[Array, Array] | None = None
    """When each record begins, and when it ends."""
    skipped: tuple[str, ...] = ()
    """What is wrong with each of the records that only the split cannot use."""

    @property
    def count(self) -> int:
        return len(self.usable)
