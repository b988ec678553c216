"""From JSON's objects to the rows of a table, and from its lists to Arrow's."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from expctl.core.errors import MalformedData
from expctl.data.formats.table.grids.grid import Facts, Row
from expctl.data.formats.table.grids.json_records import Record

_SPARSE = {"indices": pa.list_(pa.int64()), "values": pa.list_(pa.float64())}
_LEAVES = {"numbers": pa.float64(), "texts": pa.string(), "sparse samples": pa.struct(_SPARSE)}
_LIST = "lists of "
_DEEPEST = 32
_FEW_CELLS, _MOST_CELLS_PER_VALUE = 1 << 22, 200


def table_rows(records: Iterable[Record], facts: Facts, path: str) -> Iterator[Row]:
    """Gives `facts` the `names` of the columns, and the `lists` that each holds, if any."""
    positions: dict[str, int] = {}
    lists: dict[int, str] = {}
    values = 0
    for count, (place, record, fault) in enumerate(records, 1):
        if not isinstance(record, dict):
            found = f"expected an object, but found {json.dumps(record)[:40]}"
            yield Row(place, (), fault or found)
            continue
        cells: list[Any] = [None] * len(positions)
        for name, value in _flattened(record, "", 0):
            if (at := positions.setdefault(name, len(positions))) == len(cells):
                cells.append(None)
            if cells[at] is not None:
                fault = f"two values are called {name}"
            cells[at], values = value, values + 1
            if isinstance(value, list | dict) and lists.get(at, _LIST).endswith(_LIST):
                lists[at] = _kind(value)
        if count * len(positions) > max(_FEW_CELLS, _MOST_CELLS_PER_VALUE * values):
            raise MalformedData(
                f"{path} is no table: its first {count:,} records have {len(positions):,} "
                "different keys, and each has only a few of them"
            )
        yield Row(place, cells, fault)
    facts["names"] = [name.encode(errors="replace").decode() for name in positions]
    facts["lists"] = [lists.get(at, "") for at in range(len(positions))]


def _flattened(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if type(value) is dict and value.keys() != _SPARSE.keys() and depth < _DEEPEST:
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def _kind(value: Any) -> str:
    """In words, such as `lists of numbers`. They break off where a list is empty."""
    kind = ""
    while isinstance(value, list) and len(kind) < _DEEPEST * len(_LIST):
        kind += _LIST
        if not value:
            return kind
        value = value[0]
    sparse = isinstance(value, dict)
    return kind + ("sparse samples" if sparse else "texts" if isinstance(value, str) else "numbers")


def as_lists(cells: pa.Array, kind: str) -> tuple[pa.Array, list[int]]:
    """A column of JSON texts with the type of its first list, and the cells that are not of it."""
    arrow = _LEAVES[kind.replace(_LIST, "") or "numbers"]
    for _ in range(kind.count(_LIST)):
        arrow = pa.list_(arrow)
    values = [_loaded(text) for text in cells.to_pylist()]
    if (whole := _converted(values, arrow)) is not None:
        return whole, []
    wrong = [at for at, value in enumerate(values) if _converted([value], arrow) is None]
    for at in wrong:
        values[at] = None
    return pa.array(values, arrow), wrong


def _loaded(text: str | None) -> Any:
    """What is no list is 0, which no type of list takes."""
    try:
        return text and (json.loads(text) if text[0] in "[{" else 0)
    except (ValueError, RecursionError):
        return 0


def _converted(values: list[Any], kind: pa.DataType) -> pa.Array | None:
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None
