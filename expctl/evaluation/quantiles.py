"""Quantiles of a node's elements over a data set, in bounded memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.parallel.communicator import Communicator

MOST_SAMPLES = 2**17
"""Up to so many samples the quantiles are exact. Of more, so many stand for all."""
_NUMBERS_AT_ONCE = 2**24

Passes = Callable[[], Iterable[tuple[Array, Column]]]
"""Each call goes over this rank's minibatches: their records' numbers, and the node's values."""


def quantiles_of(
    passes: Passes, size: int, bins: int, samples: int, communicator: Communicator
) -> Array:
    """[size, bins + 1] edges from each element's least value to its largest, as NumPy's `quantile`.

    `samples` is about how many there are, and decides only how many elements share a pass.
    """
    width = max(_NUMBERS_AT_ONCE // min(max(samples, 1), MOST_SAMPLES), 1)
    edges = np.zeros((size, bins + 1))
    for first in range(0, size, width):
        part = slice(first, first + width)
        own = _drawn(passes(), size, part)
        if found := [each for each in communicator.gather_all(own) if each]:
            drawn = _Draw.joined(found)
            ordered = np.sort(drawn.rows.T).astype(np.float64)
            edges[part] = np.quantile(ordered, np.linspace(0, 1, bins + 1), axis=1).T
            edges[part, 0], edges[part, -1] = drawn.least, drawn.largest
    return edges


@dataclass(frozen=True)
class _Draw:
    """The samples with the smallest keys, which are the same however the data was divided."""

    keys: Array
    rows: Array
    least: Array
    largest: Array

    @classmethod
    def joined(cls, parts: list["_Draw"]) -> "_Draw":
        keys = np.concatenate([part.keys for part in parts])
        kept = np.argsort(keys)[:MOST_SAMPLES]
        return cls(
            keys[kept],
            np.concatenate([part.rows for part in parts])[kept],
            np.min([part.least for part in parts], 0),
            np.max([part.largest for part in parts], 0),
        )


def _drawn(minibatches: Iterable[tuple[Array, Column]], size: int, part: slice) -> _Draw | None:
    parts, held = [], 0
    for records, column in minibatches:
        rows = column.dense().reshape(-1, size)[:, part].copy()
        if len(rows):
            parts.append(_Draw(_keys(records, column), rows, rows.min(0), rows.max(0)))
            held += len(rows)
        if held > 2 * MOST_SAMPLES:
            parts, held = [_Draw.joined(parts)], MOST_SAMPLES
    return _Draw.joined(parts) if parts else None


def _keys(records: Array, column: Column) -> Array:
    """A different random number for each sample: SplitMix64 of its record and its step."""
    keys = records.astype(np.uint64) << np.uint64(32)
    if column.offsets is not None:
        lengths = np.diff(column.offsets)
        steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        keys = np.repeat(keys, lengths) | steps.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys
