"""An Arrow table in memory, with the columns that csv has."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from expctl.data.writers.base import Request
from expctl.data.writers.samples import flat
from expctl.data.writers.table import Cells, TableWriter, Values, category_cells, distinct, titles


class ColumnCollector(TableWriter):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._labels = {out.name: pa.array(out.labels) for out in request.outputs if out.labels}
        self._batches: list[pa.RecordBatch] = []

    def write_rows(self, leading: Cells, values: Values, trailing: Cells) -> None:
        names, columns = list(leading), list(leading.values())
        for output in self.request.outputs:
            names += titles(output)
            rows = values[output.name]
            if output.kind == "category":
                columns.append(category_cells(output, rows, self._labels.get(output.name)))
            else:
                columns += map(pa.array, np.array(flat(rows).T, order="C"))
        names = distinct([*names, *trailing])
        self._batches.append(pa.record_batch([*columns, *trailing.values()], names))

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self._batches)
