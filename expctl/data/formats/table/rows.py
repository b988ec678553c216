"""Some rows of a table, as a format hands them over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.errors import MalformedData
from expctl.core.streams import Array


@dataclass(frozen=True)
class Rows:
    columns: dict[int, pa.Array]
    """The columns by their position in the file. An empty cell may be null."""
    places: Array
    numbers: Array
    """Each row's number among the data rows, from 1. Empty rows count."""
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with each malformed row."""
    offsets: Array | None = None
    """Where each record starts, if that is not on every row."""

    def __len__(self) -> int:
        return len(self.places)

    def part(self, start: int, end: int) -> "Rows":
        return Rows(
            {position: cells[start:end] for position, cells in self.columns.items()},
            self.places[start:end],
            self.numbers[start:end],
            {row - start: fault for row, fault in self.faults.items() if start <= row < end},
        )

    def then(self, more: "Rows") -> "Rows":
        return Rows(
            {at: pa.concat_arrays([cells, more.columns[at]]) for at, cells in self.columns.items()},
            np.concatenate([self.places, more.places]),
            np.concatenate([self.numbers, more.numbers]),
            self.faults | {row + len(self): fault for row, fault in more.faults.items()},
        )


def block_scale(columns: int) -> int:
    """How many times the usual bytes to read at once, so that a wide table has as many rows.

    Each block costs something for each column: with a fixed size, time would go by their square.
    """
    return min(1 + columns // 2048, 32)


def texts(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()).fill_null("")


def whole_records(chunks: Iterable[Rows], key: int, where: Callable[[int], str]) -> Iterator[Rows]:
    """The same rows, cut only where the key changes. `where` words a row's place."""
    waiting: Rows | None = None
    seen: set[str] = set()
    for chunk in filter(len, chunks):
        rows = waiting.then(chunk) if waiting else chunk
        keys = pc.utf8_trim_whitespace(texts(rows.columns[key]))
        changes = pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False)
        starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
        fresh = starts[1:] if waiting else starts
        for start, name in zip(fresh.tolist(), keys.take(fresh).to_pylist(), strict=True):
            if not name or name in seen:
                raise MalformedData(f"{where(rows.places[start])}: {_key_trouble(name)}")
            seen.add(name)
        waiting = rows.part(starts[-1], len(rows))
        if len(starts) > 1:
            yield replace(rows.part(0, starts[-1]), offsets=starts)
    if waiting:
        yield replace(waiting, offsets=np.array([0, len(waiting)]))


def _key_trouble(key: str) -> str:
    if not key:
        return "the cell of reader.key_column is empty; every row of a sequence needs its key"
    return (
        f"the key {key!r} comes again after other keys, but a sequence's rows must be together; "
        "sort the file by reader.key_column, or give each sequence a key of its own"
    )
