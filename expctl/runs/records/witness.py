"""A small process beside each rank, which outlives it and records its death.

When a rank is killed its launcher kills the others, so none of them can say what happened. A
witness reads a pipe from its rank. If that closes without a farewell, the first witness to notice
names its rank and marks the run as failed; the others end their ranks, if the launcher has not.
"""

import os
import secrets
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.processes import module_command
from expctl.core.signals import STOP_SIGNALS
from expctl.runs.records.folder import RESULTS, locked, read_record, write_record

if TYPE_CHECKING:
    from expctl.parallel.communicator import Communicator

_FAREWELL = b"\0"
_LOOKING_SECONDS = 0.5
_PATIENCE_SECONDS = 8
"""How long rank 0 may take to die and so to free the folder."""


@contextmanager
def witnessed(folder: Path, ranks: "Communicator", screen: TextIO) -> Iterator[None]:
    """Keep a witness that tells a death on `screen`. All ranks call it once the folder is held."""
    if ranks.size == 1:
        yield
        return
    for earlier in folder.glob(".death-*") if ranks.is_main else ():
        earlier.unlink(missing_ok=True)
    marker = folder.absolute() / f".death-{ranks.broadcast(secrets.token_hex(4))}"
    command = module_command(__name__, marker, ranks.rank, os.getpid())
    pipe, errors = subprocess.PIPE, _descriptor(screen)
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True
    ) as witness:

        def tell(words: bytes) -> None:
            assert witness.stdin is not None
            with suppress(BrokenPipeError):
                witness.stdin.write(words)

        ranks.last_words = lambda cause: tell(cause.encode(errors="replace"))
        try:
            assert witness.stdout is not None
            witness.stdout.read(1)  # One that is still starting would not be the first to notice.
            yield
        finally:
            tell(_FAREWELL)


def _descriptor(screen: TextIO) -> int | None:
    with suppress(OSError):  # A notebook's has none.
        return screen.fileno()
    return None


def _watch(marker: Path, rank: str, process: int) -> None:
    words = b""
    for number in STOP_SIGNALS:  # Slurm sends SIGTERM to every process of a job that lost a rank.
        signal.signal(number, signal.SIG_IGN)
    print(flush=True)
    while not words.endswith(_FAREWELL):
        if not select.select([0], [], [], _LOOKING_SECONDS)[0]:
            # Listing the folder gets past what a network file system remembers of it.
            if any(marker.parent.glob(f"{marker.name}*")) and os.getppid() == process:
                os.kill(process, signal.SIGKILL)
        elif more := os.read(0, 4096):
            words += more
        else:
            marker.touch(exist_ok=False)  # Fails for all but the first.
            death = (
                f"rank {rank} (process {process} on {socket.gethostname()}) was killed or crashed"
            )
            _record(marker, words.decode(errors="replace") or death)
            return


def _record(marker: Path, cause: str) -> None:
    folder, deadline = marker.parent, time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(Refusal), locked(folder):
            record = read_record(folder / RESULTS)
            # The marker is gone if the run has been started again meanwhile.
            if marker.exists() and record["status"] in ("running", "interrupted"):
                for entry in record["results"]:
                    entry["status"] = "completed" if entry["status"] == "completed" else "failed"
                write_record(folder / RESULTS, record | {"status": "failed", "error": cause})
                with (folder / "logs" / "rank0.log").open("a", encoding="utf-8") as log:
                    print(f"EXCEPTION occurred: {cause}", file=log)
                # A live view that was killed has left its line open, and the cursor hidden.
                start = "\x1b[?25h\n" if sys.stderr.isatty() else ""
                print(f"{start}expctl: {cause}", file=sys.stderr)
            return


if __name__ == "__main__":
    with suppress(OSError, ExpctlError):
        _watch(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
