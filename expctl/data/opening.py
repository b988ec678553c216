"""Opens data files, gzipped or not, and words what can go wrong in reading them."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from expctl.core.errors import ExpctlError, MalformedData, NeedsReaderKey
from expctl.core.progress import Advance

LONGEST_LINE = 32 << 20
LONGEST_DOCUMENT = 256 << 20
FREELY_UNPACKED = 256 << 20
"""Bytes that a compressed file may give, however small it is."""
MOST_EXPANSION = 500
"""Beyond them, how many times its own size."""

_PIECE = 1 << 18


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


def check_expansion(what: str, packed: int, unpacked: int, most: int = MOST_EXPANSION) -> None:
    """Refuse compressed bytes that give far more than real data does."""
    if unpacked > max(FREELY_UNPACKED, most * packed):
        raise MalformedData(
            f"{what} unpacks to over {FREELY_UNPACKED >> 20} MiB and {most} times its "
            "size, which is the limit; if it is meant to, store it without compression"
        )


def check_member(path: str, member: zipfile.ZipInfo) -> None:
    """`check_expansion` for a file in a zip archive, which gives no more than it says it holds."""
    check_expansion(f"{member.filename} in {path}", member.compress_size, member.file_size)


class _Checked(io.RawIOBase):
    """A file that shows `check` every piece that is read of it."""

    def __init__(self, file: BinaryIO, check: Callable[[bytes], None]) -> None:
        self._file, self._check = file, check

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        piece = self._file.read(min(len(buffer), _PIECE))
        self._check(piece)
        buffer[: len(piece)] = piece
        return len(piece)


def _checked(file: BinaryIO, check: Callable[[bytes], None]) -> BinaryIO:
    return io.BufferedReader(_Checked(file, check), _PIECE)


def _unpacked(path: str, file: BinaryIO) -> BinaryIO:
    """A gzip file's content. Its start is tried first, so that a refusal comes early."""
    with Path(path).open("rb") as start, suppress(EOFError, zlib.error, gzip.BadGzipFile):
        packed = start.read(FREELY_UNPACKED // MOST_EXPANSION)
        trial = gzip.GzipFile(fileobj=io.BytesIO(packed))
        while trial.read(_PIECE):
            check_expansion(path, len(packed), trial.tell())
    content = cast(BinaryIO, gzip.GzipFile(fileobj=file))
    return _checked(content, lambda _: check_expansion(path, file.tell(), content.tell()))


@contextmanager
def open_bytes(path: str, advance: Advance | None = None) -> Iterator[BinaryIO]:
    """The file's content, unpacked if it is gzipped. `advance` hears of each byte on disk."""
    with reading_errors(path):
        raw = _Counted(path)
        raw.advance = advance
        with io.BufferedReader(raw, 1 << 16) as file:
            yield _unpacked(path, file) if file.peek(3).startswith(b"\x1f\x8b\x08") else file


class _LongLine(Exception):
    pass


@contextmanager
def open_lines(path: str, advance: Advance | None = None) -> Iterator[BinaryIO]:
    """`open_bytes` for a file that is read a line at a time, and so may have no endless one."""
    start = done = 0

    def check(piece: bytes) -> None:
        nonlocal start, done
        if (end := max(piece.rfind(b"\n"), piece.rfind(b"\r"))) >= 0:
            start = done + end + 1
        if (done := done + len(piece)) - start > LONGEST_LINE:
            raise _LongLine

    try:
        with open_bytes(path, advance) as file:
            yield _checked(file, check)
    except _LongLine:
        with open_bytes(path) as file:
            sizes = (min(_PIECE, start - at) for at in range(0, start, _PIECE))
            line = 1 + sum(file.read(size).count(b"\n") for size in sizes)
        raise MalformedData(
            f"{path}, line {line}: a line may be at most {LONGEST_LINE >> 20} MiB long"
        ) from None


@contextmanager
def open_text(
    path: str, advance: Advance | None = None, encoding: str = "utf-8", *, by_lines: bool = True
) -> Iterator[TextIO]:
    """The file as text, with its line ends as they are.

    Unless it is read `by_lines`, they may be any way apart, and each is a line feed.
    """
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with (open_lines if by_lines else open_bytes)(path, advance) as file:
            yield io.TextIOWrapper(file, codec, newline="" if by_lines else None)
    except UnicodeError as error:
        raise undecodable(path, _first_undecodable_line(path, codec), encoding) from error


def read_document(path: str, encoding: str = "utf-8", advice: str = "") -> str:
    """All of a text file that cannot be parsed in parts."""
    pieces: list[str] = []
    with open_text(path, None, encoding, by_lines=False) as file:
        while piece := file.read(_PIECE):
            if len(pieces) * _PIECE >= LONGEST_DOCUMENT:
                limit = f"at most {LONGEST_DOCUMENT >> 20} MiB long"
                raise MalformedData(f"{path} is read whole, and so may be {limit}{advice}")
            pieces.append(piece)
    return "".join(pieces)


def undecodable(path: str, line: int, encoding: str = "utf-8") -> MalformedData:
    return NeedsReaderKey(
        f"{path}, line {line}: this is not {encoding.upper()} text; save the file as UTF-8, "
        "or name its encoding in reader.encoding, such as cp1252 or utf-16",
        "encoding",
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
