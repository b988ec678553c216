"""Where text goes: a file that appears only when it is whole, or standard output."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.core.files import replacing
from expctl.data.writers.base import STANDARD_OUTPUT

Sink = Callable[[str], object]


class ClosedPipe(Exception):
    """Whatever was reading standard output has had enough."""


def open_sink(path: str, stack: ExitStack) -> Sink:
    if path == STANDARD_OUTPUT:
        return _print
    scratch = stack.enter_context(replacing(path))
    file = stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))

    def write(text: str) -> None:
        try:
            file.write(text)
            file.flush()  # So that a full disk is met before any file of the command is in place.
        except OSError as error:
            raise ExpctlError(f"cannot write {path}: {error.strerror}") from error

    return write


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
            raise ClosedPipe from error
        raise ExpctlError(f"cannot write to standard output: {error.strerror}") from error
