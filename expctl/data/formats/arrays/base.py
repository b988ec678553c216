"""Arrays that are read a few rows at a time, for the npz and idx formats."""

from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO

import numpy as np

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.options import Options
from expctl.core.streams import Array, Shape
from expctl.data.blocks import Block
from expctl.data.columns import Column, SparseRows
from expctl.data.encoders.samples import Samples
from expctl.data.format import Format
from expctl.data.keys import ArrayKeys
from expctl.data.opening import read_exactly, reading_errors
from expctl.data.parsing.parsed import Parsed


@dataclass
class StoredArray:
    """A row-major array whose file is at its next row."""

    title: str
    """The array's file, and its name there, for messages."""
    file: BinaryIO
    dtype: np.dtype[Any]
    shape: Shape
    done: int = 0

    @property
    def row_bytes(self) -> int:
        return prod(self.shape[1:]) * self.dtype.itemsize

    def read(self, count: int) -> Array:
        with reading_errors(self.title):
            content = read_exactly(self.file, count * self.row_bytes)
        if content is None:
            raise MalformedData(
                f"{self.title} is truncated: its header promises {list(self.shape)} values, "
                f"but it ends before row {self.done + count}"
            )
        self.done += count
        return np.frombuffer(content, self.dtype).reshape(count, *self.shape[1:])

    def check_end(self) -> None:
        """Reading to the end also verifies a packed file's checksum."""
        with reading_errors(self.title):
            if self.file.read(1):
                raise MalformedData(
                    f"{self.title} holds more than the {list(self.shape)} values of its header"
                )


def add_rows(
    block: Block,
    file: Format[Any, ArrayKeys],
    name: str,
    rows: Array,
    offsets: Array | None = None,
) -> None:
    """Put dense samples or labels into a block, in the form that their stream declares."""
    keys = file.streams[name]
    if keys.categorical:
        if prod(rows.shape[1:]) != 1:
            raise ExpctlError(
                f"reader.streams.{name} is categorical, which takes one label a sample, "
                f"but {file.path} gives it {prod(rows.shape[1:])} values"
            )
        block.add_codes(name, file.vocabularies[name].encode(rows), offsets)
    elif rows.dtype.kind not in "biuf":
        raise ExpctlError(
            f"{file.path} gives reader.streams.{name} text; set categorical: true if it is labels"
        )
    else:
        block.columns[name] = Column(SparseRows.of(rows) if keys.sparse else rows, offsets)


class ArrayFormat(Format[Options, ArrayKeys]):
    """A format whose samples have shapes of their own."""

    stream_keys = ArrayKeys
    unit = "record"

    def samples(self, name: str, parsed: Parsed) -> Samples:
        stored, taken = parsed.column(name).rows.shape[1:], self.shape_in_model(name) or ()
        ours, theirs = ([size for size in shape if size > 1] for shape in (taken, stored))
        if ours != theirs and sorted(ours) == sorted(theirs):
            raise ExpctlError(
                f"reader.streams.{name} has shape {list(taken)}, but {self.path} holds samples of "
                f"{list(stored)}, whose values would be mixed up; store the axes in that order, or "
                "give the stream the file's shape and use transpose in the network"
            )
        return super().samples(name, parsed)


def same_count(counts: dict[str, int]) -> int:
    """The number of records, on which all arrays must agree."""
    if len(set(counts.values())) > 1:
        listing = ", ".join(f"{title} has {count}" for title, count in counts.items())
        raise MalformedData(f"the streams differ in their numbers of records: {listing}")
    return next(iter(counts.values()))


def regular_steps(rows: Array) -> tuple[Array, Array]:
    """[records, steps, ...] as the samples end to end, and the records' offsets."""
    steps = rows.shape[1] if rows.ndim > 1 else 1
    return rows.reshape(len(rows) * steps, *rows.shape[2:]), np.arange(len(rows) + 1) * steps
