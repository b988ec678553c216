"""Opens data files, gzipped or not, and words what can go wrong in reading them."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.progress import Advance


class _Counted(io.FileIO):
    advance: Advance | None = None

    def readinto(self, buffer: Any, /) -> int | None:
        count = super().readinto(buffer)
        if count and self.advance:
            self.advance(count)
        return count


@contextmanager
def reading_errors(path: str) -> Iterator[None]:
    """Blames a file for the block's errors of reading and unpacking."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise MalformedData(f"{path} is truncated or damaged: {error}") from error
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror or error}") from error


@contextmanager
def open_bytes(path: str, advance: Advance | None = None) -> Iterator[BinaryIO]:
    """The file's content, unpacked if it is gzipped. `advance` hears of each byte on disk."""
    with reading_errors(path):
        raw = _Counted(path)
        raw.advance = advance
        with io.BufferedReader(raw, 1 << 16) as file:
            packed = file.peek(3).startswith(b"\x1f\x8b\x08")
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file) if packed else file)


@contextmanager
def open_text(
    path: str, advance: Advance | None = None, encoding: str = "utf-8"
) -> Iterator[TextIO]:
    """The file as text, with its line ends as they are."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with open_bytes(path, advance) as file:
            yield io.TextIOWrapper(file, codec, newline="")
    except UnicodeError as error:
        raise undecodable(path, _first_undecodable_line(path, codec), encoding) from error


def undecodable(path: str, line: int, encoding: str = "utf-8") -> MalformedData:
    return MalformedData(
        f"{path}, line {line}: this is not {encoding.upper()} text; save the file as UTF-8, "
        "or name its encoding in reader.encoding, such as cp1252 or utf-16"
    )


def _first_undecodable_line(path: str, codec: str) -> int:
    with open_bytes(path) as file, suppress(UnicodeError):
        lines = enumerate(io.TextIOWrapper(file, codec, "replace"), 1)
        return next((number for number, line in lines if "\ufffd" in line), 1)
    return 1


def read_exactly(file: BinaryIO, count: int) -> bytes | None:
    """`count` bytes, or None if the file ends first. Allocates no more than the file holds."""
    pieces = []
    while count > 0:
        if not (piece := file.read(min(count, 1 << 24))):
            return None
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)


def listed_path(written: str, listing: str) -> str:
    """A path in a list of files. `...` is the list's folder, which is also tried second."""
    path, folder = written.replace("\\", "/"), Path(listing).parent
    if path.startswith(".../"):
        return str(folder / path[4:])
    path = os.path.expanduser(path)  # noqa: PTH111 - it never raises
    beside = folder / path
    return str(beside) if not os.access(path, os.F_OK) and os.access(beside, os.F_OK) else path
