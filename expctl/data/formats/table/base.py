"""What the formats with named columns share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

from expctl.core.errors import ExpctlError, Problem
from expctl.core.progress import Advance
from expctl.core.streams import DEFAULT_AXIS, Stream
from expctl.data.blocks import Block
from expctl.data.columns import Column
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.dated_features import DatedCells
from expctl.data.encoders.features import Cells
from expctl.data.encoders.samples import Samples, Texts
from expctl.data.encoders.tokens.keys import TokenKeys, framing
from expctl.data.format import Format
from expctl.data.formats.table.layout import (
    Header,
    Layout,
    TableKeys,
    TableLayout,
    TableOptions,
    check_apart,
    lay_out,
    named_columns,
    vocabulary_name,
)
from expctl.data.labels import MISSING_LABELS
from expctl.data.parsing.parsed import Parsed

if TYPE_CHECKING:
    from expctl.data.formats.table.rows import Rows

R = TypeVar("R", bound=TableOptions)


@dataclass
class Table(Format[R, TableKeys]):
    """A table gives its header and its rows, and this class makes the streams of them."""

    stream_keys = TableKeys
    gives = ("numbers", "text")

    def __post_init__(self) -> None:
        """A stream that is `next_of` another reads its column, and windows are parsed by rows."""
        self.streams = streams = dict(self.streams)
        self._axes = {name: keys.axis for name, keys in streams.items()}
        for name, keys in streams.items() if self.options.window else ():
            streams[name] = keys.model_copy(update={"sequence": False})
        for name, chosen in self.chosen.items():
            if isinstance(chosen.keys, TokenKeys) and (leader := chosen.keys.next_of) in streams:
                columns = streams[leader].columns or (leader,)
                streams[name] = streams[name].model_copy(update={"columns": columns})

    def declared(self, name: str) -> Stream:
        stream = super().declared(name)
        if self.options.window is None or self.streams[name].part == "future":
            return stream
        return replace(stream, axis=self._axes[name] or DEFAULT_AXIS)

    def _horizon(self, name: str) -> int:
        """How many rows make one sample of a stream."""
        window = self.options.window
        return window.horizon if window and self.streams[name].part == "future" else 1

    @abstractmethod
    def read_header(self) -> Header: ...

    @abstractmethod
    def rows(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        """These columns, some rows at a time."""

    @cached_property
    def header(self) -> Header:
        return self.read_header()

    @property
    def wanted_columns(self) -> list[str]:
        """The names that the config or the model asks for, by which a header is known."""
        asked = [c for name, keys in self.streams.items() for c in named_columns(name, keys)]
        asked += [c for stream in self.known.values() for c in stream.encoding.get("columns", ())]
        return [column for column in asked if isinstance(column, str)]

    def stream_problems(self, name: str, keys: TableKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        if keys.exclude and keys.columns != "rest":
            yield Problem("exclude", "only for columns: rest")
        if keys.date_order and not keys.date_columns and name not in self.known:
            yield Problem("date_order", "does nothing without date_columns")
        yield from self._window_problems(name, keys)
        if keys.categorical:
            if isinstance(keys.columns, tuple) and len(keys.columns) > 1:
                yield Problem("columns", "a categorical stream takes one column")
            for key in ("text_columns", "date_columns", "missing"):
                if getattr(keys, key):
                    yield Problem(key, "does nothing for a categorical stream")
        if chosen := self.chosen.get(name):
            for key in ("text_columns", "date_columns", "missing"):
                if getattr(keys, key):
                    yield Problem(key, f"does nothing with {chosen.kind.chosen_by}")
            if isinstance(own := chosen.keys, TokenKeys) and own.next_of not in (
                None,
                *self.chosen,
            ):
                yield Problem("next_of", "must name a stream that has a tokenizer")

    def _window_problems(self, name: str, keys: TableKeys) -> Iterator[Problem]:
        if self.options.window is None:
            if keys.part:
                yield Problem("part", "does nothing without reader.window")
            return
        if name in self.chosen and self.chosen[name].kind.makes_steps:
            yield Problem(self.chosen[name].kind.chosen_by or "", "a window's steps are its rows")
        if keys.part == "future" and self._axes[name]:
            yield Problem("sequence", "a window's future is one sample")
        if keys.categorical and self._horizon(name) > 1:
            yield Problem("categorical", "is one label, so reader.window.horizon must be 1")

    def reader_problems(self) -> Iterator[Problem]:
        window, parts = self.options.window, {keys.part for keys in self.streams.values()}
        if window and window.horizon > 1 and "future" not in parts:
            yield Problem("window.horizon", "does nothing without a stream of part: future")
        tokens = any(isinstance(chosen.keys, TokenKeys) for chosen in self.chosen.values())
        if self.options.sentence_marks and not tokens:
            yield Problem("sentence_marks", "does nothing without a stream that has a tokenizer")

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        encodings = {name: stream.encoding for name, stream in self.known.items()}
        layouts = {name: self._layout(name, encodings.get(name, {})) for name in self.names}
        trained = {name: encoding.get("columns", ()) for name, encoding in encodings.items()}
        check_apart(layouts, self.streams, self.header, trained, self.roles)
        return layouts

    def _layout(self, name: str, encoding: Mapping[str, Any]) -> Layout:
        role = self.roles.get(name)
        series = self.options.window.series if self.options.window else None
        apart = [c for c in (*self.reserved, self.options.key_column, series) if c is not None]
        raw = self.chosen[name].kind.takes if name in self.chosen else None
        return lay_out(name, self.streams, apart, self.header, encoding, role, raw)

    @cached_property
    def key_position(self) -> int | None:
        if (column := self.options.key_column) is None:
            return None
        return self.header.position(column, "reader.key_column")

    @property
    def grouped(self) -> bool:
        """Whether a record is a run of rows with one key."""
        sequences = any(keys.axis for keys in self.streams.values())
        return sequences and self.options.key_column is not None

    def recipe(self) -> Any:
        layouts = {name: asdict(layout) for name, layout in self.layouts.items()}
        missing = [
            sorted(self.missing_labels(vocabulary_name(name, column)))
            for name, layout in self.layouts.items()
            for column, text in enumerate(layout.text)
            if text and layout.complete and not self.streams[name].categorical
        ]
        return [super().recipe(), layouts, self.grouped, missing]

    def missing_labels(self, name: str) -> frozenset[str]:
        """A text column of a target holds labels too."""
        stream, _, column = name.rpartition(" ")
        if name in self.streams or not self.layouts[stream].complete:
            return super().missing_labels(name)
        stored = self.known[stream].encoding.get("categories") if stream in self.known else None
        return MISSING_LABELS.difference(stored[int(column)] if stored else ())

    def check_streams(self) -> None:
        for name in self.names:
            if encoding := self.known[name].encoding:
                self._layout(name, encoding)
            else:  # Training's file is yet to say what `rest` and positions stand for.
                named = [c for c in named_columns(name, self.streams[name]) if isinstance(c, str)]
                self.header.positions(named, f"reader.streams.{name}")

    def blocks(self, advance: Advance) -> Iterator[Block]:
        from expctl.data.formats.table.cells import block_of

        positions = [position for layout in self.layouts.values() for position in layout.positions]
        table = TableLayout(
            self.path,
            self.header,
            self.streams,
            self.layouts,
            self.key_position,
            self.grouped,
            self.vocabularies,
        )
        return (block_of(table, rows) for rows in self._records(positions, advance))

    def outline(self, name: str) -> Stream:
        tokens = framing(name, {n: self.encoder_keys(n) for n in self.streams}, self.options)
        encoding = {"columns": list(self.layouts[name].names), **tokens}
        return replace(super().outline(name), encoding=encoding)

    def default_encoder(self, name: str) -> str:
        if self.streams[name].categorical or self.layouts[name].nested:
            return super().default_encoder(name)
        return "dated_features" if self.layouts[name].dates else "features"

    def encoder(self, name: str, stream: Stream) -> Encoder[Any, Any]:
        """A stream's encoder. That of a window's future encodes a row at a time."""
        horizon, trained = self._horizon(name), stream.encoding.get("horizon", 1)
        if stream.read_as and horizon != trained:
            raise ExpctlError(f"the model takes {name} with reader.window.horizon {trained}")
        if stream.shape and horizon > 1:
            if prod(stream.shape) % horizon:
                raise ExpctlError(
                    f"reader.streams.{name} has shape {list(stream.shape)}, "
                    f"which does not hold {horizon} equal rows"
                )
            stream = replace(stream, shape=(prod(stream.shape) // horizon,))
        return super().encoder(name, stream)

    def learned(self, name: str, fitted: Stream) -> Stream:
        if (horizon := self._horizon(name)) == 1:
            return fitted
        shape = self.outline(name).shape or (horizon * prod(fitted.shape or ()),)
        return replace(fitted, shape=shape, encoding={**fitted.encoding, "horizon": horizon})

    def column_name(self, column: str | int) -> str | int:
        """A column of this file, as another is to be asked for it."""
        return column if isinstance(column, str) else self.header.names[column] or column

    def parsing_steps(self, name: str) -> str | None:
        if (window := self.options.window) is None:
            return None
        if self.streams[name].part == "future":
            return f"give the {window.horizon} rows of a series that follow its past, as one sample"
        return f"give the last {window.length} rows of a series as a sequence, earliest first"

    def keys_for_model(self) -> dict[str, Any]:
        """Later files have each stream's columns by the names that its `encoding` has."""
        keys = super().keys_for_model()
        for own in keys["streams"].values():
            own["columns"] = "rest"
            for key in ("exclude", "text_columns", "date_columns"):
                own.pop(key, None)
        if (window := self.options.window) and window.series is not None:
            keys["window"]["series"] = self.column_name(window.series)
        for name, axis in self._axes.items() if window else ():
            keys["streams"][name] |= {"sequence": axis} if axis else {}
        if not self.grouped:
            keys.pop("key_column", None)
        return keys

    def samples(self, name: str, parsed: Parsed) -> Samples:
        samples, layout = super().samples(name, parsed), self.layouts[name]
        if self.encoder_name(name) not in ("features", "dated_features"):
            return samples
        listed = set(
            self.header.positions(self.streams[name].text_columns, f"reader.streams.{name}")
        )
        cells = Cells(
            **vars(samples),
            names=layout.names,
            column_texts={
                column: Texts(parsed.notes.vocabularies[vocabulary_name(name, column)])
                for column, text in enumerate(layout.text)
                if text
            },
            meant_as_text={
                at for at, position in enumerate(layout.positions) if position in listed
            },
            fills_gaps=layout.gaps,
            has_gaps=f"gaps {name}" in parsed.notes.warnings,
        )
        return DatedCells(**vars(cells), dates=layout.dates) if layout.dates else cells

    def check_cells(self, columns: Sequence[str | int]) -> None:
        self.header.positions(columns, "passing through")

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        from expctl.data.formats.table.cells import text_columns

        positions = [self.header.position(column, "passing through") for column in columns]
        names = {position: self.header.names[position] for position in positions}
        if nested := self.header.nested.intersection(positions):
            raise ExpctlError(f"{self.path}: the column {names[min(nested)]} holds lists, not text")
        return text_columns(names, self._records(positions, None))

    def cells_at(self, position: int, advance: Advance) -> Iterator[Rows]:
        """One column, some whole records at a time."""
        return self._records([position], advance)

    def _records(self, positions: Sequence[int], advance: Advance | None) -> Iterator[Rows]:
        from expctl.data.formats.table.rows import whole_records

        key = self.key_position
        rows = self.rows(sorted({*positions, *([] if key is None else [key])}), advance)
        return whole_records(rows, key, self.where) if key is not None and self.grouped else rows
