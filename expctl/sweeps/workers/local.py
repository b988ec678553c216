"""Workers that run trials in a process of this machine."""

import dataclasses
import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from expctl.core.plugins import plugin_environment
from expctl.core.processes import module_command
from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.base import Progress, Tell, TrialTask

_MESSAGE = TypeAdapter[Progress | Outcome](Progress | Outcome)
_PER_PROCESS = ("cpu_threads", "device", "deterministic", "ranks")
"""The keys that TensorFlow takes only when it starts."""


class _Process:
    """A child that runs `sweeps.workers.process`, with the pipe on which it answers."""

    def __init__(self, gpu: str | None) -> None:
        reading, writing = os.pipe()
        self.messages = os.fdopen(reading)
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.child = subprocess.Popen(
            module_command("expctl.sweeps.workers.process", writing),
            stdin=subprocess.PIPE,
            stderr=self.errors,
            pass_fds=[writing],
            env=os.environ | plugin_environment() | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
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
        self.messages.close()
        self.errors.close()


class LocalWorker:
    """Keeps a process for its trials, and replaces it if it dies or a trial needs other keys."""

    def __init__(self, gpu: str | None) -> None:
        self.gpu = gpu
        self._process: _Process | None = None
        self._started_with: list[Any] = []
        self._interrupted = False

    def run(self, task: TrialTask, tell: Tell) -> Outcome:
        needs = [task.config.get(key) for key in _PER_PROCESS]
        process = self._process
        if process is None or needs != self._started_with or process.child.poll() is not None:
            self.close()
            one_rank = task.config.get("ranks") in (None, 1)
            picks_gpu = one_rank and task.config.get("device", "auto") == "auto"
            process = self._process = _Process(self.gpu if picks_gpu else None)
            self._started_with = needs
        if self._interrupted:
            return Outcome("interrupted")
        assert process.child.stdin is not None
        with suppress(OSError, ValueError):  # A death shows below, as the end of the messages.
            print(json.dumps(dataclasses.asdict(task)), file=process.child.stdin, flush=True)
        for line in process.messages:
            if not line.endswith("\n"):
                break
            if isinstance(message := _MESSAGE.validate_json(line), Outcome):
                return message
            tell(message)
        if self._interrupted and process.child.wait() < 0:  # before it had begun to train
            return Outcome("interrupted")
        return Outcome("failed", error=process.cause_of_death())

    def interrupt(self) -> bool:
        self._interrupted = True
        if process := self._process:
            process.child.terminate()
        return True

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None
