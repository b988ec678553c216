"""The process that `live.tracked` starts. It sends a folder's changes until its input closes.

It writes a zero byte whenever the server has answered, and at the end the cause of a failure.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.core.signals import STOP_SIGNALS
from expctl.runs.records.folder import METRICS, RESULTS
from expctl.runs.records.notes import NOTES
from expctl.runs.records.stored import StoredRun, is_run, open_run
from expctl.runs.records.trials import is_sweep, trial_statuses
from expctl.runs.tracking.live import TRACKING_URI, start_mark
from expctl.runs.tracking.server import Server
from expctl.runs.tracking.snapshot import run_snapshot, sweep_snapshot

LEAST_PAUSE, LONGEST_PAUSE = 2.0, 20.0
PAUSE_PER_COST = 50
"""A look at a long run costs more, so the pause grows with it. Without a longest pause, a sweep
of short trials would leave more to send at each look than at the last."""


class Follower:
    """Sends a run, or a sweep and those of its trials that have changed since the last look."""

    def __init__(self, server: Server, folder: Path, earlier_mark: str) -> None:
        self._server, self._folder, self._earlier_mark = server, folder, earlier_mark
        self._sent: dict[str, object] = {}

    def look(self, *, last: bool) -> None:
        folder = self._folder
        if is_sweep(folder):
            parent, _ = self._server.send(sweep_snapshot(folder))
            for name, status in trial_statuses(folder).items():
                if status != "waiting":
                    self._send(folder / name, parent, status, last)
        elif start_mark(folder) != self._earlier_mark:
            self._send(folder, None, None, last)

    def _send(self, folder: Path, parent: str | None, status: str | None, last: bool) -> None:
        files = (folder / RESULTS, folder / METRICS, folder / NOTES, self._folder / NOTES)
        state = [parent, status, *(path.exists() and path.stat().st_mtime_ns for path in files)]
        if self._sent.get(folder.name) in ((state, False), (state, not last)) or not is_run(folder):
            return
        if _is_under_way(run := open_run(folder)):
            self._server.send(run_snapshot(run, status), parent)
            self._sent[folder.name] = state, run.status == "running"


def _is_under_way(run: StoredRun) -> bool:
    """Until then it may be refused, and leave no folder."""
    begun = any("epochs" in entry or entry.get("status") == "completed" for entry in run.results)
    return begun or run.status != "running"


def _say(words: bytes) -> None:
    with suppress(OSError):  # The pipe is full until the run ends, or the run was killed.
        os.write(1, words)


def _follow(folder: Path, earlier_mark: str) -> None:
    run_process = os.getppid()
    server = Server(os.environ[TRACKING_URI], lambda: _say(b"\0"))
    follower, pause = Follower(server, folder, earlier_mark), 0.0
    _say(b"\0")
    while not select.select([0], [], [], pause)[0]:
        began = time.process_time()
        with suppress(ExpctlError, OSError):  # The next look tries again.
            follower.look(last=False)
        cost = time.process_time() - began
        pause = min(max(LEAST_PAUSE, PAUSE_PER_COST * cost), LONGEST_PAUSE)
    if os.getppid() != run_process:  # It was killed, and its ranks may hold the folder a moment.
        time.sleep(LEAST_PAUSE)
    follower.look(last=True)


if __name__ == "__main__":
    for number in STOP_SIGNALS:  # A scheduler signals every process of a job.
        signal.signal(number, signal.SIG_IGN)
    os.set_blocking(1, False)
    sys.stdout = sys.stderr
    try:
        _follow(Path(sys.argv[1]), sys.argv[2])
    except Exception as error:
        _say(b"\0" + str(error).encode(errors="replace"))
        os._exit(1)
    os._exit(0)
