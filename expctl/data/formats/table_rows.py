"""Some rows of a table, as a format hands them over."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array


@dataclass(frozen=True)
class Rows:
    columns: dict[int, pa.Array]
    """By their position in the file. An empty cell may be null."""
    places: Array
    faults: dict[int, str] = field(default_factory=dict)
    """By row."""
    offsets: Array | None = None
    """Where each record starts, if that is not on every row."""

    def __len__(self) -> int:
        return len(self.places)

    def part(self, start: int, end: int) -> "Rows":
        return Rows(
            {position: cells[start:end] for position, cells in self.columns.items()},
            self.places[start:end],
            {row - start: fault for row, fault in self.faults.items() if start <= row < end},
        )

    def then(self, more: "Rows") -> "Rows":
        return Rows(
            {at: pa.concat_arrays([cells, more.columns[at]]) for at, cells in self.columns.items()},
            np.concatenate([self.places, more.places]),
            self.faults | {row + len(self): fault for row, fault in more.faults.items()},
        )


def texts(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()).fill_null("")


def whole_records(chunks: Iterable[Rows], key: int) -> Iterator[Rows]:
    """The same rows, cut only where the key changes."""
    waiting: Rows | None = None
    for chunk in filter(len, chunks):
        rows = waiting.then(chunk) if waiting else chunk
        keys = pc.utf8_trim_whitespace(texts(rows.columns[key]))
        changes = pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False)
        starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
        waiting = rows.part(starts[-1], len(rows))
        if len(starts) > 1:
            yield replace(rows.part(0, starts[-1]), offsets=starts)
    if waiting:
        yield replace(waiting, offsets=np.array([0, len(waiting)]))
