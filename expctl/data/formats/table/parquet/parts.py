"""The files of a Parquet table that is a folder, as Spark, Dask and pandas write it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from expctl.core.errors import ExpctlError
from expctl.data.opening import reading_errors

_SUFFIXES = (".parquet", ".pq")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_DATA_SET = re.compile(r"(?<![a-z])(train|test|val|dev)(?:ing|id|idation)?(?![a-z])")


@dataclass(frozen=True)
class Part:
    path: str
    partition: dict[str, str | None]
    """The columns that its folders name, such as `year=2024`."""


def holds_parts(path: str) -> bool:
    """Whether this is a folder of Parquet files and partitions, and of no other folders."""
    with suppress(OSError, ValueError):
        entries = _entries(path)
        folders = [entry for entry in entries if entry.is_dir()]
        if all("=" in folder.name for folder in folders):
            return any(map(_is_part, entries)) or any(holds_parts(f.path) for f in folders[:1])
    return False


def list_parts(path: str) -> list[Part]:
    """A folder's parts in the order of their names, with numbers by value. A file is one part."""
    if not Path(path).is_dir():
        return [Part(path, {})]
    with reading_errors(path):
        parts = list(_walk(path, {}))
    if not parts:
        raise ExpctlError(f"the folder {path} holds no .parquet file")
    data_sets: dict[str, str] = {}
    for part in parts:
        if part.partition.keys() != parts[0].partition.keys():
            raise ExpctlError(f"{parts[0].path} and {part.path} are not partitioned alike")
        name = re.sub(r"[^/]*=[^/]*/", "", os.path.relpath(part.path, path).lower())
        if found := _DATA_SET.search(name):
            data_sets.setdefault(found[1], part.path)
    if len(data_sets) > 1:
        raise ExpctlError(
            f"the folder {path} is read as one table, but {' and '.join(data_sets.values())} "
            "look like different data sets; give each its own entry in reader.files"
        )
    return parts


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries, without what writers leave beside the data, such as `_SUCCESS`."""
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith((".", "_"))]


def _is_part(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES)


def _walk(folder: str, partition: dict[str, str | None]) -> Iterator[Part]:
    def order(entry: os.DirEntry[str]) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name) + "\0" + entry.name

    for entry in sorted(_entries(folder), key=order):
        if entry.is_dir():
            name, named, value = entry.name.partition("=")
            column = {unquote(name): None if value == _NULL else unquote(value)} if named else {}
            yield from _walk(entry.path, partition | column)
        elif _is_part(entry):
            yield Part(entry.path, partition)
