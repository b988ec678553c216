"""Which files a data set has: those of a folder, or those that a map file lists."""

import csv
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.opening import check_member, listed_path, open_text, reading_errors, undecodable

_ERRORS = (OSError, ValueError, EOFError, KeyError, RuntimeError, zlib.error, zipfile.BadZipFile)
_GLANCE = 50


@dataclass(frozen=True)
class Media:
    """A kind of file, such as pictures."""

    noun: str
    kinds: str
    """Those that are read, for messages."""
    suffixes: tuple[str, ...]
    holds: Callable[[str], bool]
    """For a file whose name does not tell, as downloads often have none that does."""

    def names(self, name: str) -> bool:
        return name.lower().removesuffix(".gz").endswith(self.suffixes)


@dataclass(frozen=True, slots=True)
class Entry:
    place: int
    """The entry's line in a map file, or its number in a folder."""
    key: str
    path: str
    label: str | None
    member: str | None = None
    """The entry's name within `path`, if that is an archive."""
    surplus: int = 0
    """How many more fields follow the label in a map file."""


class Contents:
    """Reads the files of entries, in any thread."""

    def __init__(self) -> None:
        self._archive = cache(zipfile.ZipFile)

    def of(self, entry: Entry) -> bytes:
        try:
            if not entry.member:
                return Path(entry.path).read_bytes()
            archive = self._archive(entry.path)
            check_member(entry.path, archive.getinfo(entry.member))
            return archive.read(entry.member)
        except _ERRORS as error:
            reason = getattr(error, "strerror", None) or error
            raise MalformedData(f"cannot read {entry.path}: {reason}") from error


def mostly(media: Media, other: Media, location: str) -> bool:
    """Whether the first names in a folder or a `.map` file are more of one kind than another."""
    names: list[str] = []
    with suppress(OSError, ExpctlError):
        if Path(location).is_dir():
            found = (parts[-1] for parts, _ in _files(Path(location), (), frozenset()))
            names += islice((n for n in found if media.names(n) or other.names(n)), _GLANCE)
        elif location.lower().removesuffix(".gz").endswith(".map"):
            with open_text(location, None, "latin-1") as file:
                names += re.split(r'[\s,;"]', file.read(_GLANCE << 7).replace("\0", ""))
    return sum(map(media.names, names)) > sum(map(other.names, names))


def list_folder(folder: str, media: Media) -> list[Entry]:
    """A file's label is the subfolder that it is in, at any depth."""
    with reading_errors(folder):
        found = sorted(
            parts
            for parts, entry in _files(Path(folder), (), frozenset())
            if media.names(entry.name) or (entry.is_file() and media.holds(entry.path))
        )
    if not found:
        raise MalformedData(f"{folder} holds no {media.noun} ({media.kinds})")
    return [
        Entry(number, "/".join(parts), str(Path(folder, *parts)), parts[0] if parts[1:] else None)
        for number, parts in enumerate(found)
    ]


def _files(
    folder: Path, parts: tuple[str, ...], above: frozenset[Path]
) -> Iterator[tuple[tuple[str, ...], os.DirEntry[str]]]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _files(Path(entry.path), (*parts, entry.name), above | {real})
        else:
            yield (*parts, entry.name), entry


def read_map(path: str, encoding: str, media: Media) -> list[Entry]:
    entries: list[Entry] = []
    with open_text(path, None, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise undecodable(path, number, encoding)
            if fields := _fields(line.strip(), media):
                entries.append(_entry(number, fields, path, media))
    # A title and a header come before the first line that names such a file.
    first = next((n for n, e in enumerate(entries[:5]) if media.names(e.member or e.path)), 0)
    return [entry for entry in entries[:first] if os.access(entry.path, os.F_OK)] + entries[first:]


def _fields(line: str, media: Media) -> list[str]:
    """Tabs are CNTK's separator; otherwise it is the one after the file's name."""
    for separator in "\t;,":
        if separator in line and len(line) < csv.field_size_limit():
            fields = [field.strip() for field in next(csv.reader([line], delimiter=separator))]
            if separator == "\t" or not any(fields) or any(map(media.names, fields[:-1])):
                return list(filter(None, fields))
    return [line.strip('"')] if media.names(line.strip('"')) else line.rsplit(maxsplit=1)


def _entry(number: int, fields: list[str], listing: str, media: Media) -> Entry:
    keyed = (
        len(fields) > 1
        and not media.names(fields[0])
        and (len(fields) > 2 or media.names(fields[1]))
    )
    written, *label = fields[1:] if keyed else fields
    archive, inside, member = written.replace("\\", "/").partition("@/")
    if not inside or not archive.lower().endswith(".zip"):
        archive, member = written, ""
    path = listed_path(archive, listing)
    return Entry(
        number, fields[0], path, label[0] if label else None, member or None, len(label[1:])
    )
