"""CNTK's binary format: chunks of sequences, stream by stream, and an index at the end."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import MAX_ELEMENTS, Array
from expctl.data.blocks import Block
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.format import Format, MissingStream
from expctl.data.keys import AliasKeys
from expctl.data.opening import open_bytes

_MAGIC = b"nib_ktnc"
_VERSION = 1
_START = 12
"""The bytes before the first chunk."""


class _Cursor:
    """Reads through one part of the file, and never past it."""

    def __init__(self, path: str, file: BinaryIO, start: int, end: int) -> None:
        file.seek(start)
        self._path, self._start, self._done = path, start, 0
        self._content = memoryview(file.read(end - start))

    @property
    def position(self) -> int:
        return self._start + self._done

    def error(self, message: str) -> MalformedData:
        return MalformedData(f"{self._path}, byte {self.position}: {message}")

    def take(self, size: int, what: str) -> memoryview:
        if size > (left := len(self._content) - self._done):
            raise self.error(f"expected {size} bytes of {what}, but only {left} are left")
        self._done += size
        return self._content[self._done - size : self._done]

    def unpack(self, layout: str, what: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout), what))


@dataclass(frozen=True)
class _Stored:
    name: str
    sparse: bool
    dtype: np.dtype[Any]
    size: int


@dataclass(frozen=True)
class _Chunk:
    start: int
    end: int
    sequences: int


class Cbf(Format[Options, AliasKeys]):
    suffixes = (".cbf",)
    stream_keys = AliasKeys
    unit = "byte"

    def check_streams(self) -> None:
        with open_bytes(self.path) as file:
            present = [stream.name for stream in _read_index(self.path, file)[0]]
        for name in self.names:
            if (alias := self.streams[name].alias or name) not in present:
                raise MissingStream(f"reader.streams.{name}", self.path, "stream", alias, present)

    def blocks(self, advance: Advance) -> Iterator[Block]:
        self.check_streams()
        with open_bytes(self.path, advance) as file:
            stored, chunks = _read_index(self.path, file)
            aliases = {name: self.streams[name].alias or name for name in self.names}
            for chunk in chunks:
                cursor = _Cursor(self.path, file, chunk.start, chunk.end)
                cursor.take(4 * chunk.sequences, "sequence lengths")
                yield self._block(cursor, chunk.sequences, stored, aliases)

    def _block(
        self, cursor: _Cursor, count: int, stored: list[_Stored], aliases: dict[str, str]
    ) -> Block:
        block = Block(np.zeros(count, np.int64))
        for stream in stored:
            column, places, faults = (_sparse if stream.sparse else _dense)(cursor, stream, count)
            for name in (name for name, alias in aliases.items() if alias == stream.name):
                if not block.columns:
                    block.places = places
                for record in faults:
                    message = f"the entry counts of {name} do not add up to its entries"
                    block.fault(record, message, places[record])
                if self.streams[name].sparse and not stream.sparse:
                    block.columns[name] = Column(SparseRows.of(column.dense()), column.offsets)
                else:
                    block.columns[name] = column
        return block


def _read_index(path: str, file: BinaryIO) -> tuple[list[_Stored], list[_Chunk]]:
    start = _Cursor(path, file, 0, _START)
    if start.take(8, "a CBF file's start") != _MAGIC:
        raise MalformedData(f"{path}, byte 0: expected {_MAGIC.decode()}; this is not a CBF file")
    if (version := start.unpack("<I", "version")[0]) != _VERSION:
        raise MalformedData(f"{path} is CBF version {version}; expctl reads version {_VERSION}")
    end = file.seek(0, 2) - 8
    (offset,) = _Cursor(path, file, end, end + 8).unpack("<q", "the header's offset")
    if (
        not _START <= offset <= end - 8
        or _Cursor(path, file, offset, offset + 8).take(8, "") != _MAGIC
    ):
        raise MalformedData(f"{path}, byte {end}: expected the header's offset; is it truncated?")
    header = _Cursor(path, file, offset + 8, end)
    chunk_count, stream_count = header.unpack("<II", "header")
    streams = [_read_stream(header) for _ in range(stream_count)]
    rows = list(struct.iter_unpack("<qII", header.take(16 * chunk_count, "the table of chunks")))
    bounds = [*(row[0] for row in rows), offset]
    if bounds != sorted(bounds) or bounds[0] < _START:
        raise header.error("the chunks' offsets must rise, and lie before the header")
    return streams, [_Chunk(row[0], bounds[n + 1], row[1]) for n, row in enumerate(rows)]


def _read_stream(header: _Cursor) -> _Stored:
    storage, length = header.unpack("<BI", "a stream's description")
    name = bytes(header.take(length, "a stream's name")).decode(errors="replace")
    kind, size = header.unpack("<BI", "a stream's description")
    if storage > 1 or kind > 1 or not 0 < size <= MAX_ELEMENTS:
        found = f"{name!r} has storage {storage}, type {kind} and dimension {size}"
        raise header.error(f"{found}; expected 0 or 1, 0 or 1, and a positive number")
    return _Stored(name, bool(storage), np.dtype("<f8" if kind else "<f4"), size)


def _dense(cursor: _Cursor, stream: _Stored, count: int) -> tuple[Column, Array, list[int]]:
    """A chunk's sequences, where each starts, and those that are malformed."""
    places, lengths, values = [], [], []
    for _ in range(count):
        places.append(cursor.position)
        lengths.append(cursor.unpack("<I", stream.name)[0])
        values.append(cursor.take(lengths[-1] * stream.size * stream.dtype.itemsize, stream.name))
    rows = np.frombuffer(b"".join(values), stream.dtype).reshape(-1, stream.size)
    return Column(rows, offsets_of(np.array(lengths))), np.array(places), []


def _sparse(cursor: _Cursor, stream: _Stored, count: int) -> tuple[Column, Array, list[int]]:
    places, lengths, faults = [], [], []
    values, indices, counts = bytearray(), bytearray(), bytearray()
    for record in range(count):
        places.append(cursor.position)
        samples, entries = cursor.unpack("<II", stream.name)
        own_values = cursor.take(entries * stream.dtype.itemsize, stream.name)
        own_indices = cursor.take(4 * entries, stream.name)
        own_counts = cursor.take(4 * samples, stream.name)
        if sum(struct.unpack(f"<{samples}I", own_counts)) == entries:
            values += own_values
            indices += own_indices
            counts += own_counts
            lengths.append(samples)
        else:
            faults.append(record)
            lengths.append(0)
    rows = SparseRows(
        offsets_of(np.frombuffer(counts, "<u4").astype(np.int64)),
        np.frombuffer(indices, "<i4"),
        np.frombuffer(values, stream.dtype),
        (stream.size,),
    )
    return Column(rows, offsets_of(np.array(lengths))), np.array(places), faults
