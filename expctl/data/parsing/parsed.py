"""A whole parsed file as flat arrays and notes, which is how memory and the cache hold it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol, overload

import numpy as np

from expctl.core.streams import Array
from expctl.data.blocks import TABLE_ROWS, Block
from expctl.data.columns import Column, SparseRows, offsets_of


@dataclass
class Notes:
    """What is known of a parsed file beside its arrays. Plain JSON."""

    records: int = 0
    faults: list[tuple[int, int, str]] = field(default_factory=list)
    """The number, place and fault of each malformed record."""
    warnings: dict[str, tuple[int, str]] = field(default_factory=dict)
    vocabularies: dict[str, list[str]] = field(default_factory=dict)
    sparse_shapes: dict[str, list[int]] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    """The most entries in one sample of each sparse stream."""


@dataclass(frozen=True)
class Origin:
    """What the cache knows a parsed file by."""

    key: str
    path: str
    size: int


@dataclass(frozen=True)
class Parsed:
    """Every record of a file, the malformed ones too."""

    arrays: Mapping[str, Array]
    notes: Notes
    origin: Origin | None = None

    def texts(self, name: str) -> Sequence[str]:
        """What the codes of a stream stand for."""
        if f"text {name}" in self.arrays:
            return _Texts(self.arrays[f"text {name}"], self.arrays[f"text offsets {name}"])
        return self.notes.vocabularies.get(name, ())

    def column(self, name: str) -> Column:
        offsets = self.arrays.get(f"offsets {name}")
        if name not in self.notes.sparse_shapes:
            return Column(self.arrays[f"rows {name}"], offsets)
        starts, indices, values = (
            self.arrays[f"{part} {name}"] for part in ("starts", "indices", "values")
        )
        shape = tuple(self.notes.sparse_shapes[name])
        return Column(SparseRows(starts, indices, values, shape), offsets)

    @property
    def places(self) -> Array:
        return self.arrays["places"]

    @property
    def table_rows(self) -> Column | None:
        """The data rows of each record, from 1, if the file is a table."""
        return self.column(TABLE_ROWS) if f"rows {TABLE_ROWS}" in self.arrays else None

    @property
    def keys(self) -> Sequence[str] | Array | None:
        if "key_text" in self.arrays:
            return _Texts(self.arrays["key_text"], self.arrays["key_offsets"])
        return self.arrays.get("keys")


@dataclass(frozen=True)
class _Texts(Sequence[str]):
    text: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        encoded = self.text[self.offsets[index] : self.offsets[index + 1]].tobytes()
        return encoded.decode(errors="replace")


class Sink(Protocol):
    """Where arrays grow, along their first axis."""

    def append(self, name: str, piece: Array) -> None: ...


class Memory:
    """A sink for small files, and for when the cache cannot be written."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[Array]] = {}

    def append(self, name: str, piece: Array) -> None:
        self._pieces.setdefault(name, []).append(piece)

    def arrays(self) -> dict[str, Array]:
        return {name: np.concatenate(self._pieces.pop(name)) for name in list(self._pieces)}


class Collector:
    """Joins blocks in a sink."""

    def __init__(self, sink: Sink) -> None:
        self.notes = Notes()
        self._sink = sink
        self._ends: dict[str, Any] = {}

    def add(self, block: Block) -> None:
        notes = self.notes
        notes.faults += [(notes.records + n, *block.faults[n]) for n in sorted(block.faults)]
        notes.warnings = block.warnings | notes.warnings
        notes.records += len(block)
        self._sink.append("places", block.places.astype(np.int64))
        if isinstance(block.keys, np.ndarray):
            self._sink.append("keys", block.keys)
        elif block.keys is not None:
            self._add_strings("key_text", "key_offsets", block.keys)
        for name, column in block.columns.items():
            if column.offsets is not None:
                self._add_offsets(f"offsets {name}", column.offsets)
            if isinstance(column.rows, SparseRows):
                self._add_sparse(name, column.rows)
            else:
                self._sink.append(f"rows {name}", column.rows)

    def add_texts(self, name: str, texts: Iterable[str]) -> None:
        """The free text that a stream's codes stand for, which is too long for the notes."""
        rest = iter(texts)
        while some := list(islice(rest, 1 << 12)):
            self._add_strings(f"text {name}", f"text offsets {name}", some)

    def _add_strings(self, content: str, offsets: str, strings: Sequence[str]) -> None:
        encoded = [string.encode(errors="replace") for string in strings]
        self._sink.append(content, np.frombuffer(b"".join(encoded), np.uint8))
        self._add_offsets(offsets, offsets_of(np.array([len(each) for each in encoded])))

    def _add_sparse(self, name: str, rows: SparseRows) -> None:
        widest = int(np.diff(rows.offsets).max(initial=1))
        self.notes.widths[name] = max(widest, self.notes.widths.get(name, 1))
        self.notes.sparse_shapes[name] = [int(size) for size in rows.sample_shape]
        self._add_offsets(f"starts {name}", rows.offsets)
        self._sink.append(f"indices {name}", rows.indices.astype(np.int32))
        self._sink.append(f"values {name}", rows.values)

    def _add_offsets(self, name: str, offsets: Array) -> None:
        moved = offsets.astype(np.int64) + self._ends.get(name, 0)
        self._sink.append(name, moved[1:] if name in self._ends else moved)
        self._ends[name] = moved[-1]
