"""Where text goes: a file that appears only when it is whole, or standard output."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.core.files import replacing
from expctl.data.writers.base import STANDARD_OUTPUT

log = logging.getLogger(__name__)

Sink = Callable[[str], object]

_PIECE = 1 << 18


class _ClosedPipe(Exception):
    """Whatever was reading standard output has had enough."""


@contextmanager
def writing() -> Iterator[ExitStack]:
    """A stack to open sinks on. A closed pipe ends the block early, and the run goes on."""
    try:
        with ExitStack() as stack:
            yield stack
    except _ClosedPipe:
        log.warning("standard output was closed, so the rest is not written")


def open_sink(path: str, stack: ExitStack, encoding: str = "utf-8") -> Sink:
    if path == STANDARD_OUTPUT:
        return _print
    scratch = stack.enter_context(replacing(path))
    file = stack.enter_context(scratch.open("w", encoding=encoding, newline=""))

    def write(text: str) -> None:
        try:
            file.write(text)
            file.flush()  # So that a full disk is met before any file of the command is in place.
        except OSError as error:
            raise ExpctlError(f"cannot write {path}: {error.strerror}") from error

    return write


def write_in_pieces(sink: Sink, texts: Iterable[str]) -> None:
    """Write texts with neither a system call for each, nor all of them in memory."""
    piece: list[str] = []
    size = 0
    for text in texts:
        piece.append(text)
        if (size := size + len(text)) > _PIECE:
            sink("".join(piece))
            piece, size = [], 0
    sink("".join(piece))


def _print(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except UnicodeEncodeError as error:
        message = f"standard output is {error.encoding}, which lacks {error.object[error.start]!a}"
        raise ExpctlError(f"{message}; set PYTHONUTF8=1") from error
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:  # Takes what is left in the buffer.
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise _ClosedPipe from error
        raise ExpctlError(f"cannot write to standard output: {error.strerror}") from error
