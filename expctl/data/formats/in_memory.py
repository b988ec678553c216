"""Records that a Python caller holds, read as a table, as sentences or as a list of files.

Each class is a format whose records come from elsewhere than its usual file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike, fspath
from typing import Any

import numpy as np
import pyarrow as pa

from expctl.core.errors import ExpctlError
from expctl.core.progress import Advance
from expctl.data.format import Format, MissingStream, suffix_of
from expctl.data.formats.audio.format import Audio
from expctl.data.formats.image.format import Images
from expctl.data.formats.media.format import ListedFiles
from expctl.data.formats.media.lists import Entry
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import Contents, Header, Numbers, TableOptions
from expctl.data.formats.table.parquet.types import ordinary, stored_type
from expctl.data.formats.table.rows import Rows
from expctl.data.formats.text.format import Text
from expctl.data.formats.text.lines import Sentence, TokenLayout, plain_sentences, text_lines

_ROWS_AT_ONCE = 1 << 14


def table_of(records: Any) -> pa.Table:
    """A list of dicts, or anything with Arrow's stream interface, as an Arrow table."""
    if isinstance(records, pa.Table):
        return records
    if hasattr(records, "__arrow_c_stream__"):
        try:
            return pa.RecordBatchReader.from_stream(records).read_all()
        except (pa.ArrowException, ValueError) as error:
            raise ExpctlError(f"the data is no Arrow table: {error}") from error
    rows = list(records) if isinstance(records, Iterable) else [records]
    if not all(isinstance(row, Mapping) for row in rows):
        raise ExpctlError("give a path, a list with a dict for each record, or a data frame")
    if not rows:
        raise ExpctlError("the data holds no records")
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({str(name): _cells([row.get(name) for row in rows]) for name in names})


def _cells(values: list[Any]) -> pa.Array:
    values = [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in values]
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Of mixed types, as the cells of a text file are.
        return pa.array([None if v is None or v != v else _text(v) for v in values], pa.string())


def _text(value: Any) -> str:
    return fspath(value) if isinstance(value, PathLike) else str(value)


def for_records(file: Format[Any, Any], table: pa.Table, decimal: str) -> Format[Any, Any]:
    """The file's streams, of these records. Sentences and files go by their stream's name."""
    if isinstance(file, Text):
        if any(keys.block for keys in file.streams.values()):
            raise ExpctlError("the model reads a whole text in blocks, so give it a file's path")
        return _SentenceList(**_fields(file), table=table)
    if isinstance(file, ListedFiles):
        paths = [str(path) for path in _column(file, table, file.names[0])] if file.names else []
        return _listed(file, paths)
    return _ArrowTable(**_fields(file), table=table, decimal=decimal)


def for_path(file: Format[Any, Any], trained_on: str | None) -> Format[Any, Any]:
    """The file, also if it is one picture or sound, or sentences for a model of tagged tokens.

    `trained_on` is the suffix of the training file.
    """
    suffix = suffix_of(file.path)
    if isinstance(file, ListedFiles) and suffix in file.media.suffixes:
        return _listed(file, [file.path])
    if isinstance(file, Text) and suffix != trained_on and not Text.claims(file.path):
        tagged = any(keys.column is not None for keys in file.streams.values())
        if tagged or trained_on in Text.suffixes:
            layout = TokenLayout.of(file.path, file.encoding)
            in_columns = layout.tabs or layout.ud or 1 < layout.sentences <= layout.tokens / 2
            return (_Tokens if in_columns else _Lines)(**_fields(file))
    return file


def _listed(file: ListedFiles[Any], files: Sequence[str]) -> Format[Any, Any]:
    return (_SoundList if isinstance(file, Audio) else _PictureList)(**_fields(file), files=files)


def _fields(file: Format[Any, Any]) -> dict[str, Any]:
    return {field.name: getattr(file, field.name) for field in fields(file)}


def _column(file: Format[Any, Any], table: pa.Table, name: str) -> list[Any]:
    if name not in table.column_names:
        raise MissingStream(f"reader.streams.{name}", file.path, "column", name, table.column_names)
    values: list[Any] = table[name].to_pylist()
    return values


@dataclass(kw_only=True)
class _ArrowTable(Table[TableOptions]):
    unit = "row"

    table: pa.Table
    decimal: str
    """The mark in numbers that are given as text."""

    def inputs(self) -> list[str]:
        return []

    def read_header(self) -> Header:
        kinds = list(map(stored_type, self.table.schema.types))
        nested = frozenset(at for at, kind in enumerate(kinds) if pa.types.is_nested(kind))
        style = Numbers(self.decimal, self.decimal == ",", True, self.options.missing_marks)
        contents = Contents(frozenset(), dict.fromkeys(range(len(kinds)), style))
        return Header(self.path, tuple(self.table.column_names), lambda: contents, nested)

    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        done = 0
        for batch in self.table.select(positions).to_batches(_ROWS_AT_ONCE):
            numbers = np.arange(len(batch)) + done + 1
            if len(batch):
                columns = dict(zip(positions, map(ordinary, batch.columns), strict=True))
                yield Rows(columns, numbers, numbers)
            done += len(batch)


@dataclass(kw_only=True)
class _FileList(ListedFiles[Any]):
    files: Sequence[str]

    @cached_property
    def _in_folder(self) -> bool:
        return True

    @cached_property
    def _entries(self) -> list[Entry]:
        return [Entry(number, path, path, None) for number, path in enumerate(self.files)]


class _PictureList(_FileList, Images):
    pass


class _SoundList(_FileList, Audio):
    pass


class _Tokens(Text):
    """A token on each line, whatever the file's name."""

    @property
    def _conll(self) -> bool:
        return True


class _Lines(_Tokens):
    """A sentence on each line, as the words of a model that was trained on columns."""

    def sentences(self, advance: Advance) -> Iterator[Sentence]:
        column, *others = {self._column(name) for name in self.names}
        if others:
            raise ExpctlError(f"the model reads several columns, but {self.path} has only words")
        for sentence in plain_sentences(text_lines(self.path, advance, self.encoding)):
            yield Sentence(sentence.line, {column: sentence.columns[0]})

    @cached_property
    def _layout(self) -> TokenLayout:
        return _NO_LAYOUT


@dataclass(kw_only=True)
class _SentenceList(Text):
    """A sentence is a text, or a list of words."""

    unit = "record"

    table: pa.Table

    def inputs(self) -> list[str]:
        return []

    def sentences(self, advance: Advance) -> Iterator[Sentence]:
        # Of the streams that share a column, one is enough.
        names = sorted(map(self._leader, self.names), key=self.table.column_names.__contains__)
        named = {self._column(name): name for name in names}
        given = {at: _column(self, self.table, name) for at, name in named.items()}
        for number, cells in enumerate(zip(*given.values(), strict=True), 1):
            columns = {at: _words(cell) for at, cell in zip(given, cells, strict=True)}
            if all(columns.values()):
                text = cells[0] if isinstance(cells[0], str) else " ".join(_words(cells[0]))
                yield Sentence(number, columns, text=text)
            else:
                yield Sentence(number, {at: ["?"] for at in given}, (number, "it has no words"))

    @cached_property
    def _layout(self) -> TokenLayout:
        return _NO_LAYOUT


def _words(cell: Any) -> list[str]:
    if isinstance(cell, list):
        return list(map(str, cell))
    return [] if cell is None else str(cell).split()


_NO_LAYOUT = TokenLayout(1, False, False, False, frozenset(), 0, 0)
