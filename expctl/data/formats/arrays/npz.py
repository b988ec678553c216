"""NumPy's .npz: an array for each stream, with more arrays for sequences and sparse rows."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from tokenize import TokenError
from typing import BinaryIO, cast

import numpy as np
from numpy.lib import format as npy

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.progress import Advance
from expctl.core.streams import MAX_ELEMENTS, Array, Shape
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.format import MissingStream
from expctl.data.formats.arrays.base import (
    ArrayFormat,
    StoredArray,
    add_rows,
    regular_steps,
    same_count,
)
from expctl.data.opening import check_member, open_bytes


class _Archive:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(file)
        except (ValueError, NotImplementedError) as error:
            raise MalformedData(f"{path} is no .npz file: {error}") from error
        self.names = [name[:-4] for name in self._zip.namelist() if name.endswith(".npy")]

    def array(self, name: str) -> StoredArray:
        title = f"{self.path}, array {name}"
        try:
            check_member(self.path, self._zip.getinfo(f"{name}.npy"))
            file = cast(BinaryIO, self._zip.open(f"{name}.npy"))
            old = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, by_column, dtype = header(file)
        except (KeyError, ValueError, TypeError, RuntimeError, SyntaxError, TokenError) as error:
            raise MalformedData(f"{title} is missing or damaged: {error}") from error
        if dtype.kind not in "biufSU" or not dtype.itemsize:
            raise MalformedData(f"{title} holds {dtype} values, and not numbers or text")
        if not shape or min(shape) < 0 or 0 in shape[1:]:
            raise MalformedData(f"{title} has shape {list(shape)}; expected [records, ...]")
        held = self._zip.getinfo(f"{name}.npy").file_size - file.tell()
        if prod(shape) * dtype.itemsize > held:
            raise MalformedData(
                f"{title} is truncated: its header promises {list(shape)} values of {dtype}, "
                f"but it holds {held} bytes"
            )
        if by_column:
            whole = StoredArray(title, file, dtype, shape[::-1]).read(shape[-1])
            file = io.BytesIO(whole.T.tobytes())
        return StoredArray(title, file, dtype, shape)

    def counts(self, name: str) -> Array:
        """A whole array of lengths, offsets or sizes."""
        array = self.array(name)
        values = array.read(array.shape[0])
        if values.ndim != 1 or values.dtype.kind not in "iu" or (values.astype("i8") < 0).any():
            raise MalformedData(f"{array.title} must be a list of whole numbers from 0")
        return values.astype(np.int64)


@dataclass
class _Csr:
    """Sparse samples, under SciPy's names."""

    title: str
    starts: Array
    indices: StoredArray
    values: StoredArray
    shape: Shape
    done: int = 0

    def __post_init__(self) -> None:
        starts, entries = self.starts, self.indices.shape
        sound = len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all()
        if not sound or entries != (starts[-1],) or self.values.shape != entries:
            raise MalformedData(f"{self.title}: indptr must rise from 0 to the number of entries")
        if self.indices.dtype.kind not in "iu" or self.values.dtype.kind not in "biuf":
            raise MalformedData(f"{self.title}: indices must be whole numbers and data numbers")
        if not 0 < prod(self.shape[1:]) <= MAX_ELEMENTS:
            raise MalformedData(f"{self.title}: a sample cannot have shape {list(self.shape[1:])}")

    @property
    def row_bytes(self) -> int:
        return 16 * self.indices.shape[0] // len(self.starts) + 8

    def read(self, count: int) -> SparseRows:
        starts = self.starts[self.done : self.done + count + 1] - self.starts[self.done]
        self.done += count
        entries = int(starts[-1])
        indices, values = self.indices.read(entries), self.values.read(entries)
        return SparseRows(starts, indices.astype(np.int64), values, self.shape[1:])


@dataclass
class _Records:
    """One stream's samples, and how they fall into records."""

    samples: StoredArray | _Csr
    lengths: Array | None = None
    padded: bool = False
    """Whether the array is [records, steps, ...], and not the steps end to end."""

    def __len__(self) -> int:
        return self.samples.shape[0] if self.lengths is None else len(self.lengths)

    def read(self, start: int, count: int) -> Column:
        lengths = None if self.lengths is None else self.lengths[start : start + count]
        offsets = None if lengths is None else offsets_of(lengths)
        if not self.padded:
            return Column(
                self.samples.read(int(count if offsets is None else offsets[-1])), offsets
            )
        rows = cast(Array, self.samples.read(count))
        if lengths is None:
            return Column(*regular_steps(rows))
        return Column(rows[np.arange(rows.shape[1]) < lengths[:, None]], offsets)


def _key(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class Npz(ArrayFormat):
    suffixes = (".npz",)

    def check_streams(self) -> None:
        with open_bytes(self.path) as file:
            archive = _Archive(self.path, file)
            for name in self.names:
                self._samples(archive, name)

    def blocks(self, advance: Advance) -> Iterator[Block]:
        with open_bytes(self.path, advance) as file:
            archive = _Archive(self.path, file)
            streams = {name: self._records(archive, name) for name in self.names}
            count = same_count({stream.samples.title: len(stream) for stream in streams.values()})
            keys = archive.array("keys") if "keys" in archive.names else None
            size = sum(s.samples.shape[0] * s.samples.row_bytes for s in streams.values())
            step = max(1, BLOCK_BYTES * count // (size + 8 * count + 1))
            for start in range(0, count, step):
                block = Block(np.arange(start, min(count, start + step)) + 1)
                if keys and keys.shape == (count,):
                    block.keys = [_key(key) for key in keys.read(len(block)).tolist()]
                for name, stream in streams.items():
                    column = stream.read(start, len(block))
                    if isinstance(column.rows, SparseRows):
                        block.columns[name] = column
                    else:
                        add_rows(block, self, name, column.rows, column.offsets)
                yield block

    def _samples(self, archive: _Archive, name: str) -> StoredArray | _Csr:
        alias = self.streams[name].alias or name
        if alias in archive.names:
            return archive.array(alias)
        if f"{alias}.indptr" not in archive.names:
            raise MissingStream(f"reader.streams.{name}", self.path, "array", alias, archive.names)
        if self.streams[name].categorical:
            raise ExpctlError(f"{self.path} holds {alias} as sparse rows, which are not labels")
        starts = archive.counts(f"{alias}.indptr")
        shape = (len(starts) - 1, *archive.counts(f"{alias}.shape").tolist()[1:])
        indices, values = archive.array(f"{alias}.indices"), archive.array(f"{alias}.data")
        return _Csr(f"{self.path}, array {alias}", starts, indices, values, shape)

    def _records(self, archive: _Archive, name: str) -> _Records:
        keys, samples = self.streams[name], self._samples(archive, name)
        shape = samples.shape
        has_steps = isinstance(samples, StoredArray) and len(shape) > 1
        choices = [f"{keys.alias or name}.lengths", *(["lengths"] if keys.axis else [])]
        if (found := next((n for n in choices if n in archive.names), None)) is None:
            return _Records(samples, padded=has_steps and keys.axis is not None)
        lengths = archive.counts(found)
        longest = lengths.max(initial=0)
        padded = has_steps and len(lengths) == shape[0] and longest <= shape[1]
        if longest <= shape[0] and lengths.sum() == shape[0]:
            # Sequences of one step fit both layouts, and the size of a sample tells which it is.
            step = keys.shape
            is_step = step is not None and prod(step) == prod(shape[2:]) != prod(shape[1:])
            return _Records(samples, lengths, padded=padded and is_step)
        if padded:
            return _Records(samples, lengths, padded=True)
        raise MalformedData(
            f"{samples.title} has shape {list(shape)}, but {found} has "
            f"{len(lengths)} sequences of {lengths.sum()} steps in all"
        )
