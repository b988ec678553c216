"""Sending a run or a sweep while it goes, from a process of its own that reads the folder.

The run never calls MLflow, so no server can stall or fail it. Only when it has ended does it wait
for the rest to be sent, and only while the server keeps answering.
"""

import logging
import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.extras import require
from expctl.core.processes import module_command
from expctl.core.signals import Interrupted
from expctl.runs.records.folder import PROVENANCE, is_live
from expctl.runs.records.trials import sweep_of

log = logging.getLogger(__name__)

TRACKING_URI = "MLFLOW_TRACKING_URI"
LONGEST_SILENCE = 5.0
"""How many seconds a run that has ended waits for each answer of the server."""
LONGEST_WAIT = 60.0
"""How long it waits in all, which includes loading MLflow beside a run that was short."""


def require_mlflow() -> None:
    require("mlflow", "mlflow", "sending runs to MLflow")


def start_mark(folder: Path) -> str:
    """What tells the run in a folder from the next that starts or resumes there."""
    try:
        found = (folder / PROVENANCE).stat()
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_mtime_ns}"


@contextmanager
def tracked(folder: Path) -> Iterator[None]:
    """Send what happens in the folder during the block, if the environment names a server."""
    if (sender := _sender(folder)) is None:
        yield
        return
    patience: float | None = LONGEST_WAIT
    try:
        yield
    except Refusal:
        patience = None
        raise
    except (Interrupted, KeyboardInterrupt):
        patience = LONGEST_SILENCE
        raise
    finally:
        with sender:
            try:
                failure = patience and _finish(sender, patience)
            finally:
                sender.kill()
        if failure:
            log.warning("%s; `expctl mlflow %s` sends it later", failure, folder)


def _sender(folder: Path) -> subprocess.Popen[bytes] | None:
    if not os.environ.get(TRACKING_URI) or ((sweep := sweep_of(folder)) and is_live(sweep)):
        return None
    try:
        require_mlflow()
        return subprocess.Popen(
            module_command(f"{__package__}.following", folder.absolute(), start_mark(folder)),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (ExpctlError, OSError) as error:
        log.warning("%s is set, but %s", TRACKING_URI, error)
        return None


def _finish(sender: subprocess.Popen[bytes], patience: float) -> str | None:
    """Let the sender send the rest, and give the reason if it does not."""
    assert sender.stdin is not None and sender.stdout is not None
    sender.stdin.close()
    heard, deadline = b"", time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0:
        if not select.select(
            [sender.stdout], [], [], min(left, LONGEST_SILENCE) if heard else left
        )[0]:
            break
        if not (more := sender.stdout.read(1 << 16)):
            cause = heard.rpartition(b"\0")[2].decode(errors="replace").strip()
            return None if sender.wait() == 0 else cause or "the sender to MLflow crashed"
        heard += more
    return "MLflow does not answer in time"
