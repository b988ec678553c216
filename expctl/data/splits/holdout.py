"""Carves data sets out of `train`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array


@dataclass(frozen=True)
class Holdout:
    """One way to divide a file."""

    fractions: Mapping[str, float]
    seed: int

    def part(self, name: str, count: int) -> Array:
        """The records, in file order, that fall to one held-out data set or remain for `train`."""
        shuffled = generator(self.seed, "holdout").permutation(count)
        start = 0
        # `test` is drawn first, so that it stays the same when another fraction changes.
        for held in sorted(self.fractions, key=lambda held: (held != "test", held)):
            end = start + max(1, round(self.fractions[held] * count))
            if held == name:
                return np.sort(shuffled[start:end])
            start = end
        return np.sort(shuffled[start:])
