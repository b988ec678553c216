"""A column's samples as flat rows, categories or non-zero entries, dense or sparse alike."""

from collections.abc import Iterator
from math import prod

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows
from expctl.data.writers.base import Output

BLOCK = 2**18
"""How many elements are made dense at a time."""

Rows = Array | SparseRows


def record_offsets(column: Column) -> Array:
    return np.arange(len(column) + 1) if column.offsets is None else column.offsets


def taken(rows: Rows, places: Array) -> Rows:
    return rows.take(places) if isinstance(rows, SparseRows) else rows[places]


def flat(rows: Rows) -> Array:
    """The samples as the dense rows of a matrix."""
    dense = rows.dense() if isinstance(rows, SparseRows) else rows
    return dense.reshape(len(rows), prod(rows.shape[1:]))


def blocks(rows: Rows) -> Iterator[Array]:
    """`flat`, a few rows at a time."""
    step = max(1, BLOCK // prod(rows.shape[1:]))
    for start in range(0, max(len(rows), 1), step):
        yield flat(taken(rows, np.arange(start, min(start + step, len(rows)))))


def categories(output: Output, rows: Rows) -> Array:
    """The place of each sample's largest element; of equal ones, the last.

    An unknown class of a categorical stream is -1.
    """
    if isinstance(rows, SparseRows) and (np.diff(rows.offsets) == 1).all() and all(rows.values > 0):
        return rows.indices.astype(np.int64)
    found = [block.shape[1] - 1 - block[:, ::-1].argmax(axis=1) for block in blocks(rows)]
    places = np.concatenate(found)
    if output.one_hot:
        places[np.bincount(entries(rows)[0], minlength=len(rows)) == 0] = -1
    return places


def label_places(output: Output, rows: Rows) -> Array:
    """Each sample's category among the output's labels, or their number if it is unknown."""
    places, count = categories(output, rows), len(output.labels or ())
    return np.where(places < 0, count, places % count)


def entries(rows: Rows) -> tuple[Array, Array, Array]:
    """The sample, the place in it and the value of each element that is not zero, in order."""
    size = prod(rows.shape[1:])
    if isinstance(rows, SparseRows):
        samples = np.repeat(np.arange(len(rows)), np.diff(rows.offsets))
        places, which = np.unique(samples * size + rows.indices, return_inverse=True)
        values = np.bincount(which, rows.values, len(places)).astype(rows.values.dtype)
        places, values = places[values != 0], values[values != 0]
    else:
        places = np.flatnonzero(rows)
        values = rows.reshape(-1)[places]
    return places // size, places % size, values


def compressed(rows: Rows) -> SparseRows:
    """The rows as sparse ones, with each sample's entries in order, and none repeated or zero."""
    samples, places, values = entries(rows)
    offsets = np.searchsorted(samples, np.arange(len(rows) + 1))
    return SparseRows(offsets, places, values, tuple(rows.shape[1:]))
