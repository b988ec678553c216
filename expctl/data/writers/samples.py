"""A column's samples as flat rows, categories or non-zero entries, dense or sparse alike."""

from collections.abc import Iterator
from math import prod

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows

BLOCK = 2**18
"""How many elements are made dense at a time."""

Rows = Array | SparseRows


def record_offsets(column: Column) -> Array:
    return np.arange(len(column) + 1) if column.offsets is None else column.offsets


def blocks(rows: Rows) -> Iterator[Array]:
    """The samples, flattened, as a few dense rows at a time."""
    size = prod(rows.shape[1:])
    step = max(1, BLOCK // size)
    for start in range(0, len(rows), step):
        end = min(start + step, len(rows))
        if isinstance(rows, SparseRows):
            yield rows.take(np.arange(start, end)).dense().reshape(-1, size)
        else:
            yield rows[start:end].reshape(-1, size)


def categories(rows: Rows) -> Array:
    """The place of each sample's largest element; of equal ones, the last."""
    if isinstance(rows, SparseRows) and (np.diff(rows.offsets) == 1).all() and all(rows.values > 0):
        return rows.indices.astype(np.int64)
    found = [block.shape[1] - 1 - block[:, ::-1].argmax(axis=1) for block in blocks(rows)]
    return np.concatenate([np.zeros(0, np.int64), *found])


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
