"""Records of a held-out data set that are equal, in every stream, to one of another data set."""

from math import prod

import numpy as np

from expctl.core.randomness import mixed
from expctl.core.streams import MAX_ELEMENTS, Array
from expctl.data.columns import SparseRows
from expctl.data.dataset import DataSet
from expctl.data.parsing import cache
from expctl.data.parsing.contents import hash_of
from expctl.data.parsing.parsed import Notes, Sink
from expctl.data.splits.marks import record_marks, run_sums

_VALUES_AT_ONCE = 1 << 20
_FIRST_RECORDS = 16
_GLANCE = 32
"""Records are first compared by about so many values of each sample, and few then by all."""


def count_duplicates(held_out: DataSet, training: DataSet, path: str) -> int:
    """How many held-out records are copies of training records.

    Both data sets have the same streams. `path` is the training's file, for the cache to list.
    """
    if held_out.identity() == training.identity():
        return len(held_out)

    def compute(sink: Sink) -> Notes:
        sink.append("hashes", _hashes(training, np.arange(len(training)), _GLANCE))
        return Notes(len(training))

    streams = {name: repr(stream) for name, stream in training.streams.items()}
    size = len(training) * sum(prod(stream.shape or ()) for stream in training.streams.values())
    key = hash_of(["hashes", training.fingerprint, training.identity(), streams])
    theirs = cache.fetch(key, path, size, compute).arrays["hashes"]
    ours = _hashes(held_out, np.arange(len(held_out)), _GLANCE)
    alike = np.flatnonzero(_among(ours, theirs))
    originals = np.flatnonzero(_among(theirs, ours[alike]))
    return int(_among(_hashes(held_out, alike), _hashes(training, originals)).sum())


def _among(hashes: Array, known: Array) -> Array:
    if not len(known := np.sort(known)):
        return np.zeros(len(hashes), bool)
    found: Array = known[np.minimum(np.searchsorted(known, hashes), len(known) - 1)] == hashes
    return found


def _hashes(data: DataSet, records: Array, most: int = MAX_ELEMENTS) -> Array:
    """64 bits for each of these records, from at `most` so many values of each sample."""
    hashes, start, step = np.zeros(len(records), np.uint64), 0, _FIRST_RECORDS
    while start < len(records):
        some, values = slice(start, start + step), 1
        for _, column in sorted(data.take(records[some]).items()):
            rows = column.rows
            values += len(rows.values) if isinstance(rows, SparseRows) else rows.size
            hashes[some] = mixed(hashes[some] + record_marks(_of_samples(rows, most), column))
        start, step = start + step, max(1, _VALUES_AT_ONCE * step // values)
    return hashes


def _of_samples(rows: Array | SparseRows, most: int) -> Array:
    """A weighted sum of the values' bits, which is several times faster than `marks` are."""
    size = prod(rows.shape[1:])
    stride = -(-size // most)
    if isinstance(rows, SparseRows):
        terms = _bits(rows.values) * _weights(rows.indices) * (rows.indices % stride == 0)
        return run_sums(terms, rows.offsets)
    bits = _bits(rows.reshape(len(rows), size)[:, ::stride])
    sums: Array = np.einsum("ij,j", bits, _weights(np.arange(0, size, stride)))
    return sums


def _bits(values: Array) -> Array:
    """The values' bits in single precision, so that their type in the file does not matter."""
    with np.errstate(over="ignore"):
        bits = np.add(values, 0, dtype=np.float32).view(np.uint32)  # The sum makes -0 into 0.
    folded: Array = bits ^ (bits >> 16)
    return folded


def _weights(places: Array) -> Array:
    return mixed(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
