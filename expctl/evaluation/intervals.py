"""95% intervals of scores, and of the differences between scores of the same records.

The records, or their groups, are dealt at random into at most `MOST_BLOCKS` blocks, and it is the
blocks that are drawn with replacement, so the cost does not grow with the data. The deal and the
draws depend on nothing but the number of records and their groups. Two runs on the same records
therefore score the same resamples, and are compared by subtracting their `Estimate`s.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array

MOST_BLOCKS = 512
RESAMPLES = 2000
_SEED = 1
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(0.975)


@dataclass(frozen=True)
class Resampling:
    """How one data set is resampled."""

    blocks: Array
    """Each record's block."""
    units: int
    """How many things are independent of one another: groups, or else records."""

    @classmethod
    def of(cls, records: int, groups: Array | None = None) -> "Resampling":
        """`groups` has a value for each record. How the values are spelled changes nothing."""
        if groups is None:
            return cls(_dealt(records), records)
        _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
        return cls(_dealt(len(firsts))[firsts.argsort().argsort()][numbers], len(firsts))

    @property
    def group_size(self) -> float:
        """The mean number of records in a group; 1 without groups."""
        return len(self.blocks) / self.units

    @property
    def block_count(self) -> int:
        return min(self.units, MOST_BLOCKS)

    @property
    def weights(self) -> Array:
        """How many times each block is drawn, as [resample, block]."""
        return _weights(self.block_count)


@lru_cache(maxsize=1)
def _weights(blocks: int) -> Array:
    random, weights = generator(_SEED, "resamples"), np.empty((RESAMPLES, blocks))
    for part in np.array_split(weights, 40):  # Small parts stay in the processor's cache.
        draws = random.integers(blocks, size=part.shape) + blocks * np.arange(len(part))[:, None]
        part[:] = np.bincount(draws.ravel(), minlength=part.size).reshape(part.shape)
    weights.flags.writeable = False
    return weights


def _dealt(units: int) -> Array:
    """A block for each unit, with the blocks as equal in size as they can be."""
    blocks = np.resize(np.arange(MOST_BLOCKS, dtype=np.uint16), units)
    return generator(_SEED, "blocks").permutation(blocks)


@dataclass(frozen=True)
class Estimate:
    """A score with its values in the resamples: all that an interval or a comparison needs."""

    value: float
    resampled: Array
    """NaN where a resample leaves the score undefined."""
    units: int
    """As in `Resampling`."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    support: float = math.inf
    freedom: float = math.inf
    leeway: tuple[float, float] = (0, 0)
    """These three are as in `Scarcity`."""
    bias: tuple[float, float] = (0, 0)
    """How far noise alone may have raised the value, and how far it may have lowered it."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference from a score of the same records."""
        first, second = _paired([self, other])
        bias = (self.bias[0] + other.bias[1], self.bias[1] + other.bias[0])
        return Estimate(self.value - other.value, first - second, self.units, bias=bias)

    @staticmethod
    def mean(estimates: Sequence["Estimate"]) -> "Estimate":
        """The mean of one metric over several models that were scored on the same records."""
        value, up, down = np.mean([(each.value, *each.bias) for each in estimates], 0).tolist()
        resampled = _paired(estimates).mean(0)
        return replace(estimates[0], value=value, resampled=resampled, bias=(up, down))

    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. None if the score is undefined, or there is only one unit."""
        scores = self.resampled[np.isfinite(self.resampled)]
        if self.units < 2 or not math.isfinite(self.value) or 2 * len(scores) < len(self.resampled):
            return None
        count = round(min(self.units, MOST_BLOCKS, self.freedom + 1))
        # Resamples of few blocks vary too little, and their spread is itself uncertain.
        reach = student_quantile(count - 1) * math.sqrt(count / (count - 1))
        least, most = self.bounds
        if math.isfinite(most - least) and least < most:
            low, high = self._of_share(half_width := reach * float(scores.std()))
            # Wilson's interval of a count, whose variance grows with the distance from it.
            below, above = (x and x / 2 + math.hypot(x / 2, half_width) for x in self.leeway)
            low, high = min(low, self.value - below), max(high, self.value + above)
        else:
            low, high = self._of_number(reach / _Z)
        low, high = low - self.bias[0], high + self.bias[1]
        return min(max(low, least), self.value), max(min(high, most), self.value)

    def _of_share(self, half_width: float) -> tuple[float, float]:
        """Wilson's interval, for as many trials as would vary like the resamples."""
        least, size = self.bounds[0], self.bounds[1] - self.bounds[0]
        share = (self.value - least) / size
        if 1e-12 < share < 1 - 1e-12:
            pull = (half_width / size) ** 2 / (share * (1 - share))
        else:
            share, pull = round(share), _Z**2 / max(min(self.units, self.support), 1)
        middle, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
        low, high = ((middle + side * half) / (1 + pull) for side in (-1, 1))
        return least + size * low, least + size * high

    def _of_number(self, widening: float) -> tuple[float, float]:
        """Efron's BCa interval. Each block's influence is read from the resamples themselves."""
        defined = np.isfinite(self.resampled)
        changes = self.resampled[defined] - self.value
        centred = np.where(defined, self.resampled - self.value - changes.mean(), 0)
        weights = _weights(min(self.units, MOST_BLOCKS))[: len(centred)]
        influence = np.einsum("r,rb->b", centred, weights)
        if not (size := np.linalg.norm(influence)):
            return self.value, self.value
        acceleration = float(np.sum((influence / size) ** 3)) / 6
        below = (1 - np.sign(changes).mean()) / 2
        shift = _NORMAL.inv_cdf(float(np.clip(below, 0.25, 0.75)))
        ends = (shift - _Z, shift + _Z)
        levels = [_NORMAL.cdf(shift + z / (1 - acceleration * z)) for z in ends]
        low, high = self.value + widening * np.quantile(changes, levels)
        return float(low), float(high)


def _paired(estimates: Sequence[Estimate]) -> Array:
    """[estimate, resample], for the resamples that all of them have."""
    if len({each.units for each in estimates}) > 1:
        raise ValueError("only scores of the same records and groups can be paired")
    count = min(len(each.resampled) for each in estimates)
    return np.stack([each.resampled[:count] for each in estimates])


def student_quantile(freedom: int) -> float:
    """The 97.5% quantile of Student's t, to three decimals."""
    if freedom <= 4:
        return (12.7062, 4.3027, 3.1824, 2.7764)[freedom - 1]
    series = (_Z, 2.372271, 2.822499, 2.555850, 1.589534)  # Abramowitz and Stegun, 26.7.5
    return sum(term / freedom**power for power, term in enumerate(series))
