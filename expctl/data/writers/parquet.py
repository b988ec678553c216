"""A Parquet file with a column for each node: numbers, labels, lists, or indices and values."""

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from expctl.core.files import replacing
from expctl.data.writers.base import Output, Request
from expctl.data.writers.samples import Rows, compressed, flat
from expctl.data.writers.table import Cells, TableWriter, Values, category_cells, distinct

_GROUP_BYTES = 1 << 25


class ParquetWriter(TableWriter):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._stack = stack
        self._scratch = stack.enter_context(replacing(request.files[0]))
        self._labels = {out.name: pa.array(out.labels) for out in request.outputs if out.labels}
        self._file: pq.ParquetWriter | None = None
        self._waiting: list[pa.RecordBatch] = []
        self._bytes = 0

    def write_rows(self, leading: Cells, values: Values, trailing: Cells) -> None:
        outputs = self.request.outputs
        cells = [*leading.values(), *(self._cells(out, values[out.name]) for out in outputs)]
        titles = distinct([*leading, *(out.name for out in outputs), *trailing])
        batch = pa.record_batch([*cells, *trailing.values()], titles)
        self._waiting.append(batch)
        self._bytes += batch.nbytes
        if self._bytes >= _GROUP_BYTES:
            self._write_group()

    def finish(self) -> None:
        if self._waiting:
            self._write_group()

    def _write_group(self) -> None:
        table = pa.Table.from_batches(self._waiting)
        if self._file is None:
            self._file = self._stack.enter_context(pq.ParquetWriter(self._scratch, table.schema))
        self._file.write_table(table)
        self._waiting, self._bytes = [], 0

    def _cells(self, output: Output, rows: Rows) -> pa.Array:
        if output.kind == "category":
            return category_cells(output, rows, self._labels.get(output.name))
        if output.kind == "sparse":
            sparse = compressed(rows)
            offsets = sparse.offsets.astype(np.int32)
            parts = [pa.ListArray.from_arrays(offsets, p) for p in (sparse.indices, sparse.values)]
            return pa.StructArray.from_arrays(parts, ["indices", "values"])
        cells = pa.array(flat(rows).ravel())
        for size in reversed(output.shape if output.size > 1 else ()):
            cells = pa.FixedSizeListArray.from_arrays(cells, size)
        return cells
