"""Where a rank's text goes: its log, the `stderr` file, and the screen."""

import faulthandler
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TextIO

from expctl.core.errors import Refusal

OFF_SCREEN = {"off_screen": True}
"""As a log record's `extra`: for the files only."""
ROUTINE = {"routine": True}
"""As a log record's `extra`: the live view hides it, for it shows the same in its own way."""

Echo = Callable[[logging.LogRecord, str], None]
"""Shows a record, given with its finished text, on the screen."""


class EarlyWarnings(logging.Handler):
    """Shows once each warning that is logged outside a run. A run then only files it."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__(logging.WARNING)
        self.shown: set[str] = set()
        self._quiet = quiet

    def emit(self, record: logging.LogRecord) -> None:
        if (text := self.format(record)) not in self.shown and not self._quiet:
            print(f"{record.levelname}: {text}", file=sys.stderr)
        self.shown.add(text)


@contextmanager
def early_warnings(*, quiet: bool = False) -> Iterator[None]:
    """Within the block, expctl's warnings are shown on standard error, each once.

    A process that repeats another's check, as a rank or a sweep's worker does, is `quiet`.
    """
    logger, handler = logging.getLogger("expctl"), EarlyWarnings(quiet=quiet)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class RunLog(logging.Handler):
    """Writes each record to the files, and hands it to `echo`. No warning is given twice.

    Descriptor 2 points at the last of the files, which so gets what native code writes. Until
    `keep_in` names them there is only a temporary one, so that a refused run leaves nothing.
    """

    def __init__(self, timestamping: bool, screen: TextIO, shown: Collection[str]) -> None:
        """`shown` are the warnings that the screen has had before the run."""
        super().__init__()
        self.screen = screen
        """Standard error as it was before the run."""
        self.echo: Echo | None = None
        self._timestamping = timestamping
        self._shown = shown
        self._warned: set[str] = set()
        self._files: list[IO[bytes]] = [tempfile.TemporaryFile("a+b", buffering=0)]  # noqa: SIM115
        os.dup2(self._files[0].fileno(), 2)

    def keep_in(self, rank_log: Path, stderr_file: Path | None, *, resumed: bool) -> None:
        """Move to the real files, with all that was written so far."""
        early = self._files[0]
        early.seek(0)
        text = early.read()
        self._files.append(_open_log("run_dir", rank_log, text, keep=True))
        if stderr_file is not None:
            self._files.append(_open_log("stderr", stderr_file, text, keep=resumed))
        os.dup2(self._files[-1].fileno(), 2)
        self._files.pop(0).close()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        shown = text in self._shown
        if record.levelno == logging.WARNING:
            if text in self._warned:
                return
            self._warned.add(text)
            text = f"WARNING: {text}"
        if self._timestamping:
            stamp = time.strftime("%m/%d/%Y %H:%M:%S: ")
            text = "\n".join(stamp + line for line in text.split("\n"))
        encoded = f"{text}\n".encode(errors="backslashreplace")
        for file in self._files:
            # A full disk is reported by the next model or result that cannot be saved.
            with suppress(OSError):
                file.write(encoded)
        if self.echo is not None and not (shown or hasattr(record, "off_screen")):
            self.echo(record, text)

    def close(self) -> None:
        for file in self._files:
            file.close()
        super().close()


def stderr_path(stem: str, commands: Iterable[str]) -> Path:
    """The file of the key `stderr`. Under a launcher, each rank appends `rank<N>`."""
    return Path(f"{stem}_{'_'.join(dict.fromkeys(commands))}.log")


def _open_log(key: str, path: Path, text: bytes, *, keep: bool) -> IO[bytes]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not keep:
            path.write_bytes(b"")
        file = path.open("ab", buffering=0)
        file.write(text)
    except OSError as error:
        raise Refusal.of(key, f"cannot write {path}: {error.strerror}") from error
    return file


@contextmanager
def run_log(*, timestamping: bool, verbose: bool) -> Iterator[RunLog]:
    """Within the block, expctl's log records and descriptor 2 go to the `RunLog`."""
    logger = logging.getLogger("expctl")
    shown = {text for h in logger.handlers if isinstance(h, EarlyWarnings) for text in h.shown}
    with ExitStack() as stack:
        log = RunLog(timestamping, stack.enter_context(_original_stderr()), shown)
        stack.callback(log.close)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        stack.callback(setattr, logger, "handlers", logger.handlers)
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        logger.propagate, logger.handlers = False, [log]
        if not faulthandler.is_enabled():
            # A crash of native code would else leave no word on the screen.
            with suppress(OSError, ValueError):
                faulthandler.enable(log.screen, all_threads=False)
                stack.callback(faulthandler.disable)
        yield log


@contextmanager
def native_output_dropped() -> Iterator[None]:
    """Within the block, what goes to descriptor 2 is lost, such as TensorFlow's greetings."""
    with _original_stderr(), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        yield


@contextmanager
def _original_stderr() -> Iterator[TextIO]:
    """A stream that still leads where standard error did, which is put back afterwards."""
    write_line(sys.stderr, None)
    with open(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace") as copy:  # noqa: PTH123
        try:
            # A notebook's sys.stderr does not go through the descriptor.
            yield copy if sys.stderr is sys.__stderr__ else sys.stderr
        finally:
            write_line(sys.stderr, None)
            os.dup2(copy.fileno(), 2)


def write_line(stream: TextIO, text: str | None) -> None:
    """Write and flush. A stream that has failed, such as a closed pipe, is given up."""
    try:
        if text is not None:
            stream.write(f"{text}\n")
        stream.flush()
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        logging.getLogger(__name__).warning(
            "the output can no longer be written (%s); the run goes on", error.strerror
        )
