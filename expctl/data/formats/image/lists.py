"""Which pictures a data set has: those of a folder, or those that a map file lists."""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from expctl.core.errors import MalformedData
from expctl.data.opening import listed_path, open_text, reading_errors, undecodable

FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2 .j2k .jpx .jpf",
    "PPM": ".ppm .pgm .pbm .pnm .pfm",
}
"""What is decoded, by Pillow's names. Its other formats include some that run a program."""

UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".svg", ".eps", ".psd", ".xcf", ".tga", ".pcx"),
    *(".qoi", ".dds", ".dib", ".sgi", ".ras", ".xbm", ".xpm", ".emf", ".wmf", ".exr", ".hdr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".raw"),
    *(".dcm", ".dicom", ".nii", ".fits", ".fit", ".czi", ".nd2", ".lif", ".lsm", ".svs"),
)
"""Pictures all the same: each is a malformed record, so that none is left out unnoticed."""

PICTURE_SUFFIXES = (*" ".join(FORMATS.values()).split(), *UNREAD_SUFFIXES)


@dataclass(frozen=True, slots=True)
class Entry:
    place: int
    """Its line in a map file, or its number in a folder."""
    key: str
    path: str
    label: str | None
    member: str | None = None
    """Its name within `path`, if that is an archive."""
    surplus: int = 0
    """How many more fields follow the label in a map file."""


def _is_picture(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(PICTURE_SUFFIXES)


def _holds_picture(path: str) -> bool:
    """For a file whose name does not tell, as downloads often have none that does."""
    from PIL import Image

    try:
        Image.open(path, formats=list(FORMATS)).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def list_folder(folder: str) -> list[Entry]:
    """A picture's label is the subfolder that it is in, at any depth."""
    with reading_errors(folder):
        found = sorted(_pictures(Path(folder), (), frozenset()))
    if not found:
        raise MalformedData(f"{folder} holds no pictures ({', '.join(FORMATS)})")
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
        elif _is_picture(entry.name) or (entry.is_file() and _holds_picture(entry.path)):
            yield (*parts, entry.name)


def read_map(path: str, encoding: str) -> list[Entry]:
    entries: list[Entry] = []
    with open_text(path, None, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise undecodable(path, number, encoding)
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
    return Entry(
        number, fields[0], path, label[0] if label else None, member or None, len(label[1:])
    )
