"""Carves data sets out of `train`."""

from collections.abc import Mapping

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array


def part(name: str, fractions: Mapping[str, float], count: int, seed: int) -> Array:
    """The records, in file order, that fall to one held-out data set or remain for `train`."""
    shuffled = generator(seed, "holdout").permutation(count)
    start = 0
    # `test` is drawn first, so that it stays the same when another fraction changes.
    for held in sorted(fractions, key=lambda held: (held != "test", held)):
        end = start + max(1, round(fractions[held] * count))
        if held == name:
            return np.sort(shuffled[start:end])
        start = end
    return np.sort(shuffled[start:])
