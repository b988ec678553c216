"""One stream's samples for some records. Sequences lie end to end, with no padding."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from expctl.core.streams import Array, Shape


def offsets_of(lengths: Array) -> Array:
    """Where each of some consecutive runs starts, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def aligned_empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Room for an array that starts at a multiple of 64 bytes: a backend need not copy it."""
    if dtype.hasobject:
        return np.empty(shape, dtype)
    size = prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def spans(starts: Array, ends: Array) -> tuple[Array, Array]:
    """All positions of the ranges [start, end), joined, and each range's offset among them."""
    lengths = ends - starts
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths), offsets


def owners(offsets: Array, positions: Array) -> Array:
    """The run that holds each position."""
    return np.searchsorted(offsets, positions, side="right") - 1


@dataclass(frozen=True)
class SparseRows:
    """Samples as their non-zero entries (CSR). Repeated indices add up."""

    offsets: Array
    """Row r holds entries offsets[r] to offsets[r + 1]."""
    indices: Array
    """Each entry's position in the flattened sample."""
    values: Array
    sample_shape: Shape

    @classmethod
    def one_hot(cls, classes: Array, dim: int) -> "SparseRows":
        count = len(classes)
        return cls(np.arange(count + 1), classes, np.ones(count, np.float32), (dim,))

    @classmethod
    def of(cls, dense: Array) -> "SparseRows":
        flat = dense.reshape(len(dense), prod(dense.shape[1:]))
        rows, indices = flat.nonzero()
        offsets = offsets_of(np.bincount(rows, minlength=len(flat)))
        return cls(offsets, indices, flat[rows, indices], dense.shape[1:])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> Shape:
        return (len(self), *self.sample_shape)

    def take(self, rows: Array) -> "SparseRows":
        entries, offsets = spans(self.offsets[rows], self.offsets[rows + 1])
        return SparseRows(offsets, self.indices[entries], self.values[entries], self.sample_shape)

    def dense(self) -> Array:
        flat = np.zeros((len(self), prod(self.sample_shape)), self.values.dtype)
        rows = np.repeat(np.arange(len(self)), np.diff(self.offsets))
        np.add.at(flat, (rows, self.indices), self.values)
        return flat.reshape(self.shape)


@dataclass(frozen=True)
class Column:
    """Dense rows are [samples, *shape] of any real type; the backend converts them."""

    rows: Array | SparseRows
    offsets: Array | None = None
    """Record r holds rows offsets[r] to offsets[r + 1]. None: one row per record."""

    def __len__(self) -> int:
        return len(self.rows) if self.offsets is None else len(self.offsets) - 1

    @property
    def lengths(self) -> Array | None:
        return None if self.offsets is None else np.diff(self.offsets)

    def dense(self) -> Array:
        return self.rows.dense() if isinstance(self.rows, SparseRows) else self.rows

    def take(self, records: Array) -> "Column":
        if self.offsets is None:
            return Column(self._rows(records))
        rows, offsets = spans(self.offsets[records], self.offsets[records + 1])
        return Column(self._rows(rows), offsets)

    def windows(self, records: Array, begins: Array, ends: Array) -> "Column":
        """Steps [begin, end) of each record, as sequences of their own."""
        if self.offsets is None:
            return self.take(records)
        starts = self.offsets[records]
        rows, offsets = spans(starts + begins, starts + ends)
        return Column(self._rows(rows), offsets)

    def _rows(self, rows: Array) -> Array | SparseRows:
        if isinstance(self.rows, SparseRows):
            return self.rows.take(rows)
        table = np.asarray(self.rows)
        if len(rows) > 1 and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
            run = table[rows[0] : rows[-1] + 1]
            run.flags.writeable = False
            return run
        taken = aligned_empty((len(rows), *table.shape[1:]), table.dtype)
        return table.take(rows, axis=0, out=taken, mode="clip")  # "raise" would copy twice.


Batch = dict[str, Column]
"""The same records of several streams."""
