"""NumPy's .npz, with an array for each node, gathered on disk."""

import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from typing import IO

import numpy as np
from numpy.lib import format as npy

from expctl.core.files import replacing
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.writers.base import Minibatch, Output, Request, Writer, row_title
from expctl.data.writers.samples import blocks, categories, compressed, label_places


class _Growing:
    """An array whose rows wait in a file until their number is known."""

    def __init__(self, file: IO[bytes], like: Array) -> None:
        self._file, self._dtype, self._shape = file, like.dtype, like.shape[1:]
        self.rows = 0

    def extend(self, rows: Array) -> None:
        self._file.write(rows.astype(self._dtype, copy=False).tobytes())
        self.rows += len(rows)

    def save(self, target: IO[bytes]) -> None:
        header = {"descr": self._dtype.str, "fortran_order": False}
        npy.write_array_header_1_0(target, {**header, "shape": (self.rows, *self._shape)})
        self._file.seek(0)
        shutil.copyfileobj(self._file, target)
        self._file.truncate(0)


class NpzWriter(Writer):
    """Sequences lie end to end beside `<node>.lengths`. Sparse rows have SciPy's CSR names."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._stack = stack
        self._scratch = stack.enter_context(replacing(request.files[0]))
        self._arrays: dict[str, _Growing] = {}
        self._keys: list[Array] = []

    def write(self, minibatch: Minibatch) -> None:
        for output in self.request.outputs:
            if output.name in minibatch.values:
                self._add(output, minibatch.values[output.name])
        if minibatch.keys is not None:
            self._keys.append(np.array(minibatch.keys, str))
        if minibatch.rows is not None:
            title = row_title([output.name for output in self.request.outputs])
            self._extend(title, minibatch.rows.dense().astype(np.int64))

    def finish(self) -> None:
        for output in self.request.outputs:
            if starts := self._arrays.get(f"{output.name}.indptr"):
                self._extend(f"{output.name}.shape", np.array([starts.rows - 1, *output.shape]))
        if self._keys:
            self._extend("keys", np.concatenate(self._keys))
        with zipfile.ZipFile(self._scratch, "w") as archive:
            for name, array in self._arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                    array.save(entry)

    def _add(self, output: Output, column: Column) -> None:
        name = output.name
        if output.kind == "category" and (labels := output.labels):
            self._extend(name, np.array([*labels, ""])[label_places(output, column.rows)])
        elif output.kind == "category":
            self._extend(name, categories(output, column.rows))
        elif output.kind == "sparse":
            sparse, before = compressed(column.rows), self._arrays.get(f"{name}.data")
            starts = sparse.offsets[1:] + before.rows if before else sparse.offsets
            self._extend(f"{name}.indptr", starts)
            self._extend(f"{name}.indices", sparse.indices)
            self._extend(f"{name}.data", sparse.values)
        else:
            for block in blocks(column.rows):
                self._extend(name, block.reshape(len(block), *output.shape))
        if column.lengths is not None:
            self._extend(f"{name}.lengths", column.lengths)

    def _extend(self, name: str, rows: Array) -> None:
        if name not in self._arrays:
            file = self._stack.enter_context(tempfile.TemporaryFile(dir=self._scratch.parent))  # noqa: SIM115
            self._arrays[name] = _Growing(file, rows)
        self._arrays[name].extend(rows)
