"""Places where one trial runs at a time."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from expctl.sweeps.workers.task import News, Task

_PER_PROCESS = ("cpu_threads", "device", "deterministic", "ranks")
"""What TensorFlow takes only when it starts."""


class Slot(Protocol):
    def run(self, task: "Task", tell: Callable[["News"], None]) -> "News":
        """Wait for the trial to end, and say how it did."""

    def interrupt(self) -> bool:
        """Ask the trial to write a checkpoint and stop. False if it cannot be asked."""

    def close(self) -> None: ...


class _Process:
    def __init__(self, gpu: str | None) -> None:
        reading, writing = os.pipe()
        self.news = os.fdopen(reading)
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "expctl.sweeps.workers.process", str(writing)],
            stdin=subprocess.PIPE,
            stderr=self.errors,
            pass_fds=[writing],
            env={**os.environ, **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})},
            process_group=0,  # Ctrl-C goes to the sweep, which passes it on once.
            text=True,
        )
        os.close(writing)

    def cause_of_death(self) -> str:
        status = self.child.wait()
        if status < 0:
            hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
            return f"its worker was killed by {signal.Signals(-status).name}{hint}"
        self.errors.seek(0)
        words = self.errors.read().strip().rpartition("\n")[2]
        return f"its worker ended with status {status}{': ' if words else ''}{words}"

    def close(self) -> None:
        self.child.kill()
        with suppress(OSError):
            self.child.communicate()
        self.news.close()
        self.errors.close()


class Worker:
    """A worker process, which is replaced if it dies or a trial needs it started otherwise."""

    def __init__(self, gpu: str | None) -> None:
        self.gpu = gpu
        self._process: _Process | None = None
        self._started_with: list[Any] = []
        self._interrupted = False

    def run(self, task: "Task", tell: Callable[["News"], None]) -> "News":
        needs = [task.config.get(key) for key in _PER_PROCESS]
        process = self._process
        if process is None or needs != self._started_with or process.child.poll() is not None:
            self.close()
            picks_gpu = task.config.get("device", "auto") == "auto" and task.config.get(
                "ranks"
            ) in (None, 1)
            process = self._process = _Process(self.gpu if picks_gpu else None)
            self._started_with = needs
        if self._interrupted:
            return {"status": "interrupted"}
        assert process.child.stdin is not None
        with suppress(OSError, ValueError):  # A death shows below, as the end of the news.
            print(json.dumps(dataclasses.asdict(task)), file=process.child.stdin, flush=True)
        for line in process.news:
            if not line.endswith("\n"):
                break
            if "status" in (news := json.loads(line)):
                return dict(news)
            tell(news)
        return {"status": "failed", "error": process.cause_of_death()}

    def interrupt(self) -> bool:
        self._interrupted = True
        if process := self._process:
            process.child.terminate()
        return True

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None
