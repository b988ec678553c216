"""The records of a JSON file, in the layouts in which programs write tables."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.opening import LONGEST_LINE, open_text, read_document, undecodable

LINE_SUFFIXES = (".jsonl", ".ndjson")
_ERRORS = (ValueError, RecursionError)

Record = tuple[int, Any, str | None]
"""Its line or number, its value, and why it has none."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {key!r} twice")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_object, strict=False).decode


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"this is not JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}"
    return "this is nested too deeply" if isinstance(error, RecursionError) else str(error)


def is_in_lines(path: str, encoding: str) -> bool:
    """Whether each line is a record. Either kind of file is often given the other's suffix."""
    with open_text(path, None, encoding, by_lines=False) as file:
        lines = (line.strip() for line in iter(lambda: file.readline(LONGEST_LINE), ""))
        first, *more = list(islice(filter(None, lines), 2)) or [""]
    with suppress(*_ERRORS):
        json.loads(first)
        if more:
            return True
    named = path.lower().removesuffix(".gz").endswith(LINE_SUFFIXES)
    return named and first != "{" and not first.startswith("[")


def line_records(path: str, encoding: str, advance: Advance) -> Iterator[Record]:
    with open_text(path, advance, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise undecodable(path, number, encoding)
            try:
                if not line.isspace():
                    yield number, _decode(line.rstrip()), None
            except _ERRORS as error:
                yield number, None, _reason(error)


def document_records(path: str, encoding: str) -> Iterator[Record]:
    text = read_document(path, encoding, "; save it as JSON lines, with a record on each")
    if "\0" in text:
        raise undecodable(path, text.count("\n", 0, text.index("\0")) + 1, encoding)
    try:
        document = _decode(text if text.strip() else "[]")
    except _ERRORS as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise MalformedData(f"{path}{line}: {_reason(error)}") from None
    del text
    return ((n, record, None) for n, record in enumerate(_records(document, path), 1))


def _records(document: Any, path: str) -> Iterable[Any]:
    """A list of them, bare or under one key; columns; or records under their numbers or names."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    names, rows, values = document.get("columns"), document.get("data"), document.values()
    if isinstance(names, list) and isinstance(rows, list) and _all(rows, list):
        for number, row in enumerate(rows, 1):
            if len(row) != len(names) or len(set(map(str, names))) < len(names):
                raise MalformedData(f"{path}, record {number}: expected a value for each column")
        return (dict(zip(map(str, names), row, strict=True)) for row in rows)
    lists = [key for key, v in document.items() if isinstance(v, list) and v and _all(v[:1], dict)]
    if len(lists) > 1:
        raise MalformedData(
            f"{path} has records under {', '.join(lists[:10])}; give each a file of its own"
        )
    if lists:
        return list(document[lists[0]])
    if _all(values, list):
        if len(set(map(len, values))) > 1:
            sizes = ", ".join(f"{key} {len(column)}" for key, column in document.items())
            raise MalformedData(f"{path} has columns of different lengths: {sizes:.300}")
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    if not _all(values, dict):
        return [document]
    index = dict.fromkeys(key for inner in values for key in inner)
    if (by_column := _count_rows(index)) == _count_rows(document):
        raise MalformedData(
            f"{path} is objects within an object, which could be its columns or its records; "
            "save a list of records, as pandas does with orient='records'"
        )
    if by_column:
        return ({name: column.get(row) for name, column in document.items()} for row in index)
    return values


def _all(values: Iterable[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _count_rows(keys: Iterable[str]) -> bool:
    """Whether they are numbers or dates, as a table's index is and its columns' names are not."""
    return all(re.fullmatch(r"-?\d[\d:.TZ -]*", key) for key in keys)
