"""Which pictures a data set has: those of a folder, or those that a map file lists."""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from expctl.core.errors import MalformedData
from expctl.data.opening import listed_path, open_text, reading_errors

SUFFIXES = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".jfif",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


@dataclass(frozen=True, slots=True)
class Entry:
    place: int
    """Its line in a map file, or its number in a folder."""
    key: str
    path: str
    label: str | None
    member: str | None = None
    """Its name within `path`, if that is an archive."""


def _is_picture(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def list_folder(folder: str) -> list[Entry]:
    """A picture's label is the subfolder that it is in, at any depth."""
    with reading_errors(folder):
        found = sorted(_pictures(Path(folder), (), frozenset()))
    if not found:
        raise MalformedData(f"{folder} holds no pictures ({' '.join(SUFFIXES)})")
    return [
        Entry(number, "/".join(parts), str(Path(folder, *parts)), parts[0] if parts[1:] else None)
        for number, parts in enumerate(found)
    ]


def _pictures(
    folder: Path, parts: tuple[str, ...], above: frozenset[Path]
) -> Iterator[tuple[str, ...]]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _pictures(Path(entry.path), (*parts, entry.name), above | {real})
        elif _is_picture(entry.name):
            yield (*parts, entry.name)


def read_map(path: str) -> list[Entry]:
    entries: list[Entry] = []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise MalformedData(
                    f"{path}, line {number}: expected UTF-8 text that lists pictures"
                )
            if fields := _fields(line.strip()):
                entries.append(_entry(number, fields, path))
    # A title and a header come before the first line that names a picture.
    first = next((n for n, e in enumerate(entries[:5]) if _is_picture(e.member or e.path)), 0)
    return [entry for entry in entries[:first] if os.access(entry.path, os.F_OK)] + entries[first:]


def _fields(line: str) -> list[str]:
    """Tabs are CNTK's separator; otherwise it is the one after the picture's name."""
    for separator in "\t;,":
        if separator in line and len(line) < csv.field_size_limit():
            fields = [field.strip() for field in next(csv.reader([line], delimiter=separator))]
            if separator == "\t" or not any(fields) or any(map(_is_picture, fields[:-1])):
                return list(filter(None, fields))
    return [line.strip('"')] if _is_picture(line.strip('"')) else line.rsplit(maxsplit=1)


def _entry(number: int, fields: list[str], listing: str) -> Entry:
    keyed = (
        len(fields) > 1
        and not _is_picture(fields[0])
        and (len(fields) > 2 or _is_picture(fields[1]))
    )
    written, *label = fields[1:] if keyed else fields
    archive, inside, member = written.replace("\\", "/").partition("@/")
    if not inside or not archive.lower().endswith(".zip"):
        archive, member = written, ""
    path = listed_path(archive, listing)
    return Entry(number, fields[0], path, label[0] if label else None, member or None)
