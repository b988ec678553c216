"""CNTK's text format, with a stream for each node."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice, zip_longest

import numpy as np
import pyarrow.compute as pc

from expctl.core.errors import ExpctlError
from expctl.data.writers.base import Minibatch, Output, Request, Writer
from expctl.data.writers.numbers import joined, row_texts, texts
from expctl.data.writers.samples import Rows, blocks, categories, compressed, record_offsets
from expctl.data.writers.sinks import open_sink, write_in_pieces


class CtfWriter(Writer):
    """Lines get ids if there are sequences or keys. A key that is no number becomes a comment."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._sink = open_sink(request.files[0], stack)
        self._has_steps = any(output.axis for output in request.outputs)
        self._constants: dict[str, list[str]] = {}
        self._records = 0
        self._keys_are_ids: bool | None = None

    def write(self, minibatch: Minibatch) -> None:
        count = max(map(len, minibatch.values.values()))
        streams = [self._fields(output, minibatch, count) for output in self.request.outputs]
        records = zip(self._marks(minibatch.keys, count), *streams, strict=True)
        lines = (
            f"{head}{' '.join(filter(None, fields))}{tail}\n"
            for (head, tail), *record in records
            for fields in zip_longest(*record)
        )
        write_in_pieces(self._sink, lines)
        self._records += count

    def _fields(self, output: Output, minibatch: Minibatch, count: int) -> Iterator[list[str]]:
        """For each record, `|name values` for each of its steps."""
        if output.name in self._constants:
            return iter([self._constants[output.name]] * count)
        column, alias = minibatch.values[output.name], re.sub(r"^#|[\0- |]", "_", output.name)
        fields = (f"|{alias} {sample}" for sample in self._samples(output, column.rows))
        if not output.per_record:
            return iter([self._constants.setdefault(output.name, list(fields))] * count)
        return (list(islice(fields, length)) for length in np.diff(record_offsets(column)).tolist())

    def _samples(self, output: Output, rows: Rows) -> Iterator[str]:
        precision = self.request.format.precision
        if output.kind == "category":
            yield from (
                f"{place}:1" if place >= 0 else "" for place in categories(output, rows).tolist()
            )
        elif output.kind == "sparse":
            sparse = compressed(rows)
            values = pc.utf8_trim_whitespace(texts(sparse.values, precision))
            pairs = pc.binary_join_element_wise(texts(sparse.indices), values, ":")
            yield from joined(pairs, sparse.offsets, " ").to_pylist()
        else:
            for block in blocks(rows):
                yield from row_texts(block, precision, " ").to_pylist()

    def _marks(self, keys: Sequence[str] | None, count: int) -> list[tuple[str, str]]:
        """What begins and ends the lines of each record."""
        numbers = range(self._records, self._records + count)
        if keys is None:
            return [(f"{number} " if self._has_steps else "", "") for number in numbers]
        other = next((key for key in keys if not (key.isascii() and key.isdecimal())), None)
        if self._keys_are_ids is None:
            self._keys_are_ids = other is None
        if not self._keys_are_ids:
            comments = (" ".join(key.split()).replace("|", "|#") for key in keys)
            return [(f"{n} ", f" |# {text}") for n, text in zip(numbers, comments, strict=True)]
        if other is not None:
            raise ExpctlError(f"the key {other!r} is no number like those before it, as CTF needs")
        return [(f"{key} ", "") for key in keys]
