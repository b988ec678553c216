"""The data set that a reader gives: some records of a parsed file, encoded as they are taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Batch, Column
from expctl.data.dataset import DataSet, Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.samples import Samples


@dataclass(frozen=True, kw_only=True)
class View(DataSet):
    """`columns` and `record_keys` are those of the whole file, as parsed."""

    records: Array | None
    """The numbers in the file of this data set's records, in order. None: all."""
    encoders: Mapping[str, Encoder[Any, Any]]
    samples: Mapping[str, Samples]
    """`columns`, with what else their encoders need to know."""
    watch: Callable[[], None]
    """Warns if the file has changed since it was parsed."""
    file_cells: Callable[[Sequence[str | int]], dict[str, Column]]
    file_rows: Column | None = None
    """The data rows of all records of the file, if it is a table."""

    def __len__(self) -> int:
        return super().__len__() if self.records is None else len(self.records)

    def numbers(self, records: Array) -> Array:
        return np.asarray(records) if self.records is None else self.records[records]

    def lengths(self, stream: str) -> Array | None:
        lengths = super().lengths(stream)
        return lengths if lengths is None or self.records is None else lengths[self.records]

    def width(self, stream: str) -> int | None:
        return self.encoders[stream].width(self.samples[stream])

    def keys(self, records: Array) -> list[str]:
        return super().keys(self.numbers(records))

    def take(self, records: Array, variation: Variation | None = None) -> Batch:
        self.watch()
        parsed = super().take(self.numbers(records))
        return {
            name: self.encoders[name].encode(self.samples[name].holding(column), variation)
            for name, column in parsed.items()
        }

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        numbers = self.numbers(np.arange(len(self)))
        return {name: cells.take(numbers) for name, cells in self.file_cells(columns).items()}

    def table_rows(self) -> tuple[Column, int] | None:
        if self.file_rows is None:
            return None
        own = self.file_rows.take(self.numbers(np.arange(len(self))))
        return own, int(self.file_rows.dense().max())
