"""Records of a held-out data set that are equal, in every stream, to one of another data set."""

from math import prod

import numpy as np

from expctl.core.randomness import mixed
from expctl.core.streams import Array
from expctl.data.columns import SparseRows
from expctl.data.dataset import DataSet
from expctl.data.parsing import cache
from expctl.data.parsing.contents import hash_of
from expctl.data.parsing.parsed import Notes, Sink
from expctl.data.splits.marks import record_marks, run_sums

_VALUES_AT_ONCE = 1 << 18
_FIRST_RECORDS = 16


def count_duplicates(held_out: DataSet, training: DataSet, path: str) -> int:
    """Both have the same streams. `path` is the training's file, for the cache to list."""

    def compute(sink: Sink) -> Notes:
        sink.append("hashes", np.unique(_hashes(training)))
        return Notes(len(training))

    streams = {name: repr(stream) for name, stream in training.streams.items()}
    size = len(training) * sum(prod(stream.shape or ()) for stream in training.streams.values())
    key = hash_of(["hashes", training.fingerprint, training.identity(), streams])
    known, hashes = cache.fetch(key, path, size, compute).arrays["hashes"], _hashes(held_out)
    nearest = known[np.minimum(np.searchsorted(known, hashes), len(known) - 1)]
    return int((nearest == hashes).sum())


def _hashes(data: DataSet) -> Array:
    """64 bits for each record."""
    hashes, start, step = np.zeros(len(data), np.uint64), 0, _FIRST_RECORDS
    while start < len(data):
        records = np.arange(start, min(len(data), start + step))
        batch, values = data.take(records), 1
        for _, column in sorted(batch.items()):
            rows = column.rows
            values += len(rows.values) if isinstance(rows, SparseRows) else rows.size
            hashes[records] = mixed(hashes[records] + record_marks(_of_samples(rows), column))
        start, step = start + len(records), max(1, _VALUES_AT_ONCE * len(records) // values)
    return hashes


def _of_samples(rows: Array | SparseRows) -> Array:
    """A weighted sum of the values' bits, which is several times faster than `marks` are."""
    if isinstance(rows, SparseRows):
        return run_sums(_bits(rows.values) * _weights(rows.indices), rows.offsets)
    size = prod(rows.shape[1:])
    sums: Array = np.einsum("ij,j", _bits(rows.reshape(len(rows), size)), _weights(np.arange(size)))
    return sums


def _bits(values: Array) -> Array:
    """In single precision, so that the type in which a file stores them does not matter."""
    with np.errstate(over="ignore"):
        bits = np.add(values, 0, dtype=np.float32).view(np.uint32)  # The sum makes -0 into 0.
    folded: Array = bits ^ (bits >> 16)
    return folded


def _weights(places: Array) -> Array:
    return mixed(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
