"""What csv and parquet share: a row for each record, or for each step if there are sequences."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.writers.base import Minibatch, Output, Request, Writer, row_title
from expctl.data.writers.samples import BLOCK, Rows, categories, label_places, record_offsets, taken

Values = Mapping[str, Rows]
Cells = Mapping[str, pa.Array]


class TableWriter(Writer):
    """Rows of sequences get the columns `key` and `step`; what is no sequence is repeated."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._constants: dict[str, Column] = {}
        self._records = 0
        width = sum(out.size if out.kind == "real" else 1 for out in request.outputs)
        self._rows_at_a_time = max(1, 4 * BLOCK // width)

    @abstractmethod
    def write_rows(self, leading: Cells, values: Values, trailing: Cells) -> None:
        """`leading` are the key, the step and the input's columns; `trailing` the input's row."""

    def write(self, minibatch: Minibatch) -> None:
        outputs = self.request.outputs
        if minibatch.number == 0:
            self._constants = {
                o.name: minibatch.values[o.name] for o in outputs if not o.per_record
            }
        columns = {**self._constants, **minibatch.values}
        stepped = next((columns[out.name] for out in outputs if out.axis), None)
        count = max(len(column) for column in columns.values())
        offsets = np.arange(count + 1) if stepped is None else record_offsets(stepped)
        records = np.repeat(np.arange(count), np.diff(offsets))
        leading = self._leading(minibatch, records, None if stepped is None else offsets)
        trailing = {}
        if (origins := minibatch.rows) is not None:
            numbers = origins.dense() if origins.lengths is not None else origins.dense()[records]
            trailing[row_title({*leading, *columns})] = pa.array(numbers, pa.int64())
        self._records += count
        for start in range(0, max(len(records), 1), self._rows_at_a_time):
            rows = np.arange(start, min(start + self._rows_at_a_time, len(records)))
            own = {out.name: rows if out.axis else records[rows] for out in outputs}
            own |= dict.fromkeys(self._constants, np.zeros_like(rows))
            self.write_rows(
                {name: cells.take(rows) for name, cells in leading.items()},
                {name: taken(columns[name].rows, places) for name, places in own.items()},
                {name: cells.take(rows) for name, cells in trailing.items()},
            )

    def _leading(
        self, minibatch: Minibatch, records: Array, offsets: Array | None
    ) -> dict[str, pa.Array]:
        leading = {}
        if minibatch.keys is not None:
            leading["key"] = pa.array(minibatch.keys, pa.string()).take(records)
        if offsets is not None:
            leading.setdefault("key", pa.array(records + self._records))
            leading["step"] = pa.array(np.arange(len(records)) - offsets[records])
        for name, column in minibatch.cells.items():
            cells = pa.array(column.dense(), pa.string())
            # A record of several rows gives its first, unless they are the output's steps.
            same_steps = offsets is not None and np.array_equal(record_offsets(column), offsets)
            leading[name] = cells if same_steps else cells.take(record_offsets(column)[records])
        return leading


def category_cells(output: Output, rows: Rows, labels: pa.Array | None) -> pa.Array:
    """Each sample's label, or its class number if there are no labels."""
    if labels is None:
        return pa.array(categories(output, rows))
    return pa.concat_arrays([labels, pa.array([""])]).take(label_places(output, rows))


def titles(output: Output) -> list[str]:
    """The names of an output's columns, where each element has one."""
    title = output.title or output.name
    if output.kind == "category" or output.size == 1:
        return [title]
    labels = output.labels or ()
    parts = labels if len(labels) == output.size else range(output.size)
    return [f"{title}.{part}" for part in parts]


def distinct(names: list[str]) -> list[str]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ExpctlError(f"two columns would be called {name}; give the node another name")
        seen.add(name)
    return names
