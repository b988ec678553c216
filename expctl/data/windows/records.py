"""A data set whose records are windows. Their rows are gathered as they are taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.streams import Array, Shape
from expctl.data.batching.view import View
from expctl.data.columns import Batch, Column, SparseRows
from expctl.data.data_file import DataFile
from expctl.data.dataset import DataSet, Variation
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import TableKeys
from expctl.data.windows.cutting import Windows


@dataclass(frozen=True, kw_only=True)
class WindowRecords(DataSet):
    table: View
    """With a record for each row of the file."""
    windows: Windows
    records: Array
    """The windows of this data set."""
    parts: Mapping[str, str | None]
    """Each stream's `part`."""

    @classmethod
    def of(
        cls, table: View, windows: Windows, records: Array, keys: Mapping[str, TableKeys]
    ) -> "WindowRecords":
        parts = {name: keys[name].part for name in table.streams}
        whole = table.streams, table.columns, table.fingerprint, None, table.membership
        return cls(*whole, table=table, windows=windows, records=records, parts=parts)

    def __len__(self) -> int:
        return len(self.records)

    def lengths(self, stream: str) -> Array | None:
        return np.full(len(self), self.windows.length) if self.streams[stream].axis else None

    def width(self, stream: str) -> int | None:
        width = self.table.width(stream)
        return width and width * (1 if self.streams[stream].axis else self.windows.horizon)

    def keys(self, records: Array) -> list[str]:
        return self.table.keys(self.windows.present[self.records[records]])

    def groups(self) -> Array | None:
        """Without `split.group`, runs of windows: the errors of neighbours are not independent."""
        if (groups := super().groups()) is not None:
            return groups
        starts, horizon = self.windows.starts[self.records], self.windows.horizon
        stride = int(np.diff(starts).min(initial=len(self.windows.order)))
        return np.arange(len(self)) // max(ceil(horizon / stride), round(len(self) ** (1 / 3)))

    def take(self, records: Array, variation: Variation | None = None) -> Batch:
        table, batch = self.table, {}
        table.watch()
        for name, stream in self.streams.items():
            steps = self.windows.steps(self.parts[name])
            rows = table.columns[name].take(self.windows.rows(self.records[records], steps).ravel())
            column = Column(rows.rows, np.arange(len(records) + 1) * len(steps))
            column = table.encoders[name].encode(table.samples[name].holding(column), variation)
            assert stream.shape is not None
            batch[name] = column if stream.axis else Column(_joined(column, stream.shape))
        return batch

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        present = self.windows.present[self.records]
        return {name: cells.take(present) for name, cells in self.table.cells(columns).items()}

    def table_rows(self) -> tuple[Column, int] | None:
        found = self.table.table_rows()
        return found and (found[0].take(self.windows.present[self.records]), found[1])


def _joined(column: Column, shape: Shape) -> Array | SparseRows:
    """The steps of each record as one sample."""
    rows = column.rows
    if not isinstance(rows, SparseRows):
        return rows.reshape(len(column), *shape)
    size = prod(rows.sample_shape)
    steps = np.repeat(np.arange(len(rows)) % (prod(shape) // size), np.diff(rows.offsets))
    return SparseRows(rows.offsets[column.offsets], rows.indices + size * steps, rows.values, shape)


def sound_windows(
    windows: Windows, data: DataFile, rows: Array | None, warn: Callable[[str], None]
) -> Array:
    """The windows that have only these rows (None: any), and a value for all that they predict."""
    file, parsed = data.file, data.parsed
    assert isinstance(file, Table)
    for doubt in windows.doubts:
        warn(doubt)
    skipped = np.full(parsed.notes.records, rows is not None)
    skipped[[] if rows is None else rows] = False
    sound = ~windows.holding(skipped)
    for name in file.names:
        if file.layouts[name].may_lack:
            empty = np.zeros(len(skipped), bool)
            for some, piece in file.samples(name, parsed).pieces():
                empty[some] = np.isnan(piece.column.dense()).any(axis=1)
            if (lacking := sound & windows.holding(empty, windows.steps("future"))).any():
                warn(
                    f"{file.where(parsed.places[empty.argmax()])}: {name} has no value; the "
                    f"{lacking.sum():,} windows with such a cell in their future are left out"
                )
                sound &= ~lacking
    if not sound.any():
        raise MalformedData(f"{file.path} has no window without a malformed or empty row")
    return np.flatnonzero(sound)
