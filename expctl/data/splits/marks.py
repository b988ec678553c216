"""Short hashes of records, by which they are known again in any file, place or precision."""

from collections.abc import Sequence

import numpy as np

from expctl.core.randomness import generator, mixed
from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.dataset import DataSet

SAMPLE_SIZE = 256
_BITS = 40
_RECORDS_AT_ONCE = 256


def sample_marks(data: DataSet, streams: Sequence[str]) -> tuple[int, ...]:
    """The different marks among a fixed sample of the records."""
    chosen = generator(0, "marks").choice(len(data), min(len(data), SAMPLE_SIZE), replace=False)
    return tuple(np.unique(marks_of(data, streams, np.sort(chosen))).tolist())


def share_found(marks: Sequence[int], data: DataSet, streams: Sequence[str]) -> float:
    """How many of the marks are those of some record of the data, as a share."""
    everywhere = marks_of(data, streams, np.arange(len(data)))
    return float(np.isin(np.array(marks, np.uint64), everywhere).mean())


def marks_of(data: DataSet, streams: Sequence[str], records: Array) -> Array:
    marks = np.zeros(len(records), np.uint64)
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        some = slice(start, start + _RECORDS_AT_ONCE)
        batch = data.take(records[some])
        for name in streams:
            marks[some] = mixed(marks[some] + _column_marks(batch[name]))
    return marks >> np.uint64(64 - _BITS)


def _column_marks(column: Column) -> Array:
    rows = column.rows if isinstance(column.rows, SparseRows) else SparseRows.of(column.rows)
    with np.errstate(over="ignore"):
        bits = rows.values.astype(np.float32).view(np.uint32).astype(np.uint64)
    entries = mixed(bits + (rows.indices.astype(np.uint64) << np.uint64(32)))
    samples = run_sums(np.where(rows.values != 0, entries, np.uint64(0)), rows.offsets)
    return record_marks(samples, column)


def record_marks(samples: Array, column: Column) -> Array:
    """From the marks of a column's samples, those of its records."""
    if column.offsets is None:
        return samples
    lengths = np.diff(column.offsets)
    steps = np.arange(len(samples)) - np.repeat(offsets_of(lengths)[:-1], lengths)
    return run_sums(mixed(samples + steps.astype(np.uint64) + np.uint64(1)), column.offsets)


def run_sums(values: Array, offsets: Array) -> Array:
    """The sum of each run, modulo 2⁶⁴."""
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(values, dtype=np.uint64)])
    return np.diff(totals[offsets])
