"""The sizes that generation is filled up to under XLA. They are few, since each is compiled."""

from collections.abc import Iterable

import numpy as np

from expctl.backends.tf.feeds import Feed, axis_lengths
from expctl.backends.tf.layouts.capacity import Capacity, Room, rounded
from expctl.core.streams import Array
from expctl.data.dataset import DataSet

_MEMORY_SIZES = (64, 256, 1024)
_SHORTEST_PROMPT = 16


def copied_up_to(x: Array, rows: int) -> Array:
    """x with copies of its last row, up to so many."""
    return x[np.minimum(np.arange(rows), len(x) - 1)]


def start_capacity(
    feeds: Iterable[Feed], data: DataSet | None, rows: int, axis: str, prompted: int
) -> Capacity:
    """Room in each row for any of the data's records, and for a prompt on this axis."""
    lengths = axis_lengths(feeds, data, np.arange(len(data))) if data else {}
    longest = {name: rounded(each.max(), 2) for name, each in lengths.items()}
    if prompted:
        longest[axis] = rounded(max(prompted, _SHORTEST_PROMPT))
    return Capacity(rows, tuple((name, Room(rows * n, n)) for name, n in longest.items()))


def memory_size(steps: int, positions: int | None) -> int:
    """Room for so many steps, in a model that has only so many positions."""
    size = next((size for size in _MEMORY_SIZES if size >= steps), rounded(steps))
    return max(min(size, positions or size), steps)
