"""Which columns of a table make each stream."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import Field, StrictFloat, StrictInt, StrictStr

from expctl.core.errors import ExpctlError
from expctl.core.options import OneOrMore, Options
from expctl.core.streams import Role, Shape
from expctl.data.encoders.base import SampleKind
from expctl.data.encoders.dated_features import DateKeys
from expctl.data.encoders.tokens.keys import MarkOptions
from expctl.data.format import MissingStream
from expctl.data.keys import ClassKeys, one_error
from expctl.data.labels import Vocabularies, plain

ColumnName = Annotated[
    Annotated[StrictInt, Field(ge=0)] | StrictStr, one_error("a name or a position from 0")
]
ColumnList = Annotated[OneOrMore[ColumnName], Field(min_length=1)]


_Rows = Annotated[StrictInt, Field(ge=1, le=1 << 24)]


class WindowOptions(Options):
    """How a table's rows make windows."""

    length: _Rows
    """The rows of a window's past."""
    horizon: _Rows = 1
    """The rows of its future, which follow them."""
    stride: _Rows = 1
    """The rows from one window's start to the next one's."""
    series: ColumnName | None = None
    """The column that tells which rows are one series. Default: all are."""


class TableOptions(MarkOptions):
    key_column: ColumnName | None = None
    """Tables: the column that names each record. A sequence is the adjacent rows of one key."""
    window: WindowOptions | None = None
    """Tables: each record is a window of rows, in the order of `split.time` or of the file."""
    missing_values: OneOrMore[StrictStr | StrictInt | StrictFloat] = ()
    """Tables: what else than `NA` and its like is an empty numeric cell: `[unknown, -999]`."""

    @property
    def missing_marks(self) -> tuple[str, ...]:
        """`missing_values` as cells are compared with them."""
        return tuple(str(value).strip().lower() for value in self.missing_values)


class WrittenOptions(TableOptions):
    """The keys of the tables whose numbers may be text."""

    decimal: Literal[".", ","] | None = None
    """csv, uci, json, excel: the decimal mark. The other groups thousands. Default: as found."""


class SheetOptions(WrittenOptions):
    """The keys of the tables that people lay out."""

    header: bool | None = None
    """csv, uci, excel: whether a row names the columns. Default: unless it is uci or like data."""
    keep_totals: bool = False
    """csv, uci, excel: read a row that looks like the total of others as data."""


class TableKeys(DateKeys, ClassKeys):
    columns: Annotated[
        Annotated[Literal["rest"] | ColumnList, Field(union_mode="left_to_right")] | None,
        one_error("a list of names or of positions from 0, or rest"),
    ] = None
    """Tables: names, positions from 0, or `rest` for all that no other stream names.

    Default: the column of the stream's own name.
    """
    exclude: OneOrMore[ColumnName] = ()
    """Tables: columns that `rest` leaves out, such as an id."""
    text_columns: OneOrMore[ColumnName] = ()
    """Tables: columns to make one-hot although most of their cells are numbers."""
    date_columns: OneOrMore[ColumnName] = ()
    """Tables: columns of dates, which become calendar features. `columns` need not list them."""
    part: Literal["past", "future"] | None = None
    """With `reader.window`: its `length` rows as a sequence (default), or the next `horizon`."""


@dataclass(frozen=True)
class Numbers:
    """How a column writes its numbers."""

    decimal: str = "."
    certain: bool = False
    """Whether the other mark is known to group thousands."""
    booleans: bool = False
    """Whether true and false stand for 1 and 0."""
    missing: tuple[str, ...] = ()
    """What else than the usual words marks a cell with no value, in lower case."""


@dataclass(frozen=True)
class Contents:
    """What a table's columns hold, by their positions."""

    text: frozenset[int]
    numbers: Mapping[int, Numbers] = field(default_factory=dict)
    """Where they are not written in the plain way."""
    totals: frozenset[int] = frozenset()
    """The places of the rows that sum up others."""


@dataclass(frozen=True)
class Header:
    path: str
    names: tuple[str, ...]
    """The columns' names; empty text for one that has none."""
    survey: Callable[[], Contents]
    """May read the whole file."""
    nested: frozenset[int] = frozenset()
    """The columns whose cells are lists."""

    @cached_property
    def contents(self) -> Contents:
        return self.survey()

    @property
    def text(self) -> frozenset[int]:
        return self.contents.text

    def numbers_of(self, position: int) -> Numbers:
        return self.contents.numbers.get(position, Numbers())

    def position(self, column: str | int, key: str) -> int:
        """`key` is who wants the column, for the message if there is none."""
        if isinstance(column, int):
            found = [column] if column < len(self.names) else self._exact.get(str(column), [])
        else:
            found = self._exact.get(column) or self._loose.get(loose(column), [])
        if not found:
            raise MissingStream(key, self.path, "column", str(column), filter(None, self.names))
        if len(found) > 1:
            raise ExpctlError(f"{self.path} has {len(found)} columns named {column!r}; rename them")
        return found[0]

    def positions(self, columns: Iterable[str | int], key: str) -> list[int]:
        return [self.position(column, key) for column in columns]

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return _index(self.names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _index(map(loose, self.names))


def loose(name: str) -> str:
    """A column's name without what typing it again may change."""
    return " ".join((name if name.isascii() and "'" not in name else plain(name)).lower().split())


def _index(names: Iterable[str]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if name:
            index.setdefault(name, []).append(position)
    return index


@dataclass(frozen=True)
class Layout:
    """The columns of one stream, in the stream's order."""

    positions: tuple[int, ...]
    names: tuple[str, ...]
    text: tuple[bool, ...]
    gaps: bool
    """Whether empty numeric cells will be filled."""
    nested: bool
    complete: bool
    """Whether each text cell must hold a known value, as in a target."""
    raw: SampleKind | None = None
    """What the cells are read as, if the stream asks for an encoder of its own."""
    dates: tuple[int, ...] = ()
    """Which of the columns hold dates."""
    may_lack: bool = False
    """Whether an empty cell is no fault, but leaves out the windows that would predict it."""


@dataclass(frozen=True)
class TableLayout:
    """All that is needed to make records of a table's rows."""

    path: str
    header: Header
    streams: Mapping[str, TableKeys]
    layouts: Mapping[str, Layout]
    """The layout of each stream that is read."""
    key_position: int | None
    grouped: bool
    """Whether a record is a run of rows with one key."""
    vocabularies: Vocabularies
    list_shapes: dict[str, Shape] = field(default_factory=dict)
    """The shape of a sample in each column of lists, as parsing finds it."""


def vocabulary_name(stream: str, column: int) -> str:
    """Under which name the values of one of a stream's text columns are kept."""
    return f"{stream} {column}"


def named_columns(name: str, keys: TableKeys) -> tuple[str | int, ...]:
    if keys.columns == "rest":
        return ()
    listed = keys.columns or ()
    spelled = {loose(str(column)) for column in listed}
    return (*listed, *(c for c in keys.date_columns if loose(str(c)) not in spelled)) or (name,)


def lay_out(
    name: str,
    streams: Mapping[str, TableKeys],
    apart: Sequence[str | int],
    header: Header,
    encoding: Mapping[str, Any],
    role: Role | None,
    raw: SampleKind | None,
) -> Layout:
    """Where a stream is in this file. What training stored in `encoding` comes first.

    `rest` leaves out the columns that stand `apart`.
    """
    keys, key = streams[name], f"reader.streams.{name}"
    positions = _stored_positions(named_columns(name, keys), header, encoding, key)
    if positions is None and keys.columns == "rest":
        positions = _rest(streams, apart, header, header.positions(keys.exclude, key))
    elif positions is None:
        positions = header.positions(named_columns(name, keys), key)
    if "categories" in encoding:
        dates = [date["column"] for date in encoding.get("dates", ())]
    else:
        dated = list(dict.fromkeys(header.positions(keys.date_columns, key)))
        positions += [position for position in dated if position not in positions]
        dates = sorted(map(positions.index, dated))
    names = tuple(header.names[position] or str(position) for position in positions)
    nested = header.nested.intersection(positions)
    if not positions or ((keys.categorical or nested or raw == "text") and len(positions) > 1):
        raise ExpctlError(
            f"{key} gets {len(positions)} columns of {header.path} ({', '.join(names[:20])}); "
            "a stream needs one, and labels, lists and free text must be alone in theirs"
        )
    if raw == "text" and nested:
        raise ExpctlError(f"{key} takes text, but the column {names[0]} of {header.path} has lists")
    if raw:
        text, gaps = [False] * len(positions), False
    elif "categories" in encoding:
        own = encoding["categories"][: len(encoding["columns"])]
        text = [values is not None or column in dates for column, values in enumerate(own)]
        gaps = keys.missing != "error" and encoding["fill"] is not None
    else:
        chosen = header.text.union(header.positions(keys.text_columns, key))
        text = [position in chosen or at in dates for at, position in enumerate(positions)]
        gaps = keys.missing != "error" if keys.missing else len(named_columns(name, keys)) != 1
    if complete := role == "target" and keys.missing is None:
        gaps = False
    if len(text) != len(positions):
        raise ExpctlError(f"{key} has {len(positions)} columns, but had {len(text)} in training")
    if keys.categorical:
        text, gaps = [True], False
    may_lack = keys.part == "future" and not (gaps or keys.missing or any(text) or raw or nested)
    facts = gaps, bool(nested), complete, raw, tuple(dates), may_lack
    return Layout(tuple(positions), names, tuple(text), *facts)


def check_apart(
    layouts: Mapping[str, Layout],
    streams: Mapping[str, TableKeys],
    header: Header,
    trained: Mapping[str, Iterable[str]],
    roles: Mapping[str, Role],
) -> None:
    """Refuse a column that two streams get by accident, or that gives an input its target.

    `trained` has the names of each stream's columns in training, if that is past.
    """
    for pair in combinations(layouts, 2):
        if len({streams[name].part == "future" for name in pair}) > 1:
            continue  # They get different rows.
        positions = [layouts[name].positions for name in pair]
        if not (shared := sorted(set(positions[0]).intersection(positions[1]))):
            continue
        stored = [set(map(loose, trained.get(name, ()))) for name in pair]
        asked = [
            dict(zip(own, named_columns(name, streams[name]), strict=False))
            for name, own in zip(pair, positions, strict=True)
        ]
        leaks = {roles.get(name) for name in pair} == {"input", "target"}
        for at in shared:
            title = header.names[at] or str(at)
            if all(loose(title) in columns for columns in stored):
                continue
            ways = [columns.get(at) for columns in asked]
            found = f"the streams {' and '.join(pair)} both get the column {title} of {header.path}"
            moved = any(columns and loose(title) not in columns for columns in stored)
            named = all(isinstance(way, str) for way in ways)
            if None in ways or (ways[0] != ways[1] and (named or moved)):
                raise ExpctlError(
                    f"{found}; if the file does not lack one, give each its own `columns`, "
                    "or name this one in both to share it"
                )
            if leaks and set(positions[0]) != set(positions[1]):
                raise ExpctlError(
                    f"{found}, so the network would be given what it is to predict; "
                    "take it out of the input's `columns`"
                )


def _stored_positions(
    asked: tuple[str | int, ...], header: Header, encoding: Mapping[str, Any], key: str
) -> list[int] | None:
    """Training's columns, unless the config now asks for others."""
    if not (stored := encoding.get("columns")):
        return None
    if not asked:
        return header.positions(stored, key)
    names = {loose(column) for column in asked if isinstance(column, str)}
    if len(asked) == len(stored) and names <= set(map(loose, stored)):
        with suppress(ExpctlError):
            return header.positions(stored, key)
    return None


def _rest(
    streams: Mapping[str, TableKeys],
    apart: Sequence[str | int],
    header: Header,
    excluded: list[int],
) -> list[int]:
    taken = set(excluded)
    others = [column for name, keys in streams.items() for column in named_columns(name, keys)]
    for column in (*others, *apart):
        with suppress(MissingStream):  # Data to predict for has no labels.
            taken.add(header.position(column, ""))
    rest = [name for at, name in enumerate(header.names) if name and at not in taken]
    return header.positions(rest, "")
