"""The lines that CNTK's cluster tools parse, to the letter."""

import logging
import math
import socket
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from expctl.core.errors import Refusal
from expctl.core.files import write_file
from expctl.runs.display.log import ROUTINE, write_line
from expctl.runs.monitor import Monitor
from expctl.runs.records.provenance import platform_lines
from expctl.runs.training_results import EpochResult

log = logging.LoggerAdapter(logging.getLogger(__name__), ROUTINE)

BOX_WIDTH = 78
SECONDS_BETWEEN_TRACES = 10


def announce_run(folder: Path, platform: Mapping[str, Any], config_text: str) -> None:
    """Log the run's header, of which a terminal shows only the first lines."""
    software, *hardware = platform_lines(platform)
    chief = (f"{name} {platform['versions'].get(name)}" for name in ("expctl", "tensorflow"))
    log.logger.info("%s", "\n".join([", ".join(chief), *hardware]))
    log.info("Software: %s\nRun folder: %s\n", software, folder)
    log.info("Config:\n%s", textwrap.indent(config_text, "  "))


def announce_training(trainings: Sequence[tuple[str, str | None, int]]) -> None:
    """List each training command's name, model path and epochs."""
    for command, model_path, epochs in trainings:
        log.info("CNTKModelPath: %s", model_path)
        log.info("CNTKCommandTrainInfo: %s : %d", command, epochs)
    total = sum(epochs for *_, epochs in trainings)
    log.info("CNTKCommandTrainInfo: CNTKNoMoreCommands_Total : %d", total)


@contextmanager
def marking(command: str, action: str, *, trains: bool) -> Iterator[None]:
    """The lines before an action and, if it succeeds, after it."""
    rule = "#" * BOX_WIDTH
    rows = (f"# {text:<{BOX_WIDTH - 4}} #" for text in ("", f'Action "{action}"', ""))
    log.info("\n".join(["", rule, *rows, rule, ""]))
    if trains:
        log.info("CNTKCommandTrainBegin: %s", command)
    yield
    if trains:
        log.info("CNTKCommandTrainEnd: %s", command)
    log.info('\nAction "%s" complete.\n', action)


def remove_done_file(path: str) -> None:
    try:
        Path(path).unlink(missing_ok=True)
    except OSError as error:
        raise Refusal.of("done_file", f"cannot remove {path}: {error.strerror}") from error


def write_done_file(path: str) -> None:
    now = time.strftime("%Y/%m/%d %H:%M:%S")
    write_file(path, f"successfully finished at {now} on {socket.gethostname()}\n")


def announce_completion() -> None:
    log.info("__COMPLETED__")


class EpochCount(Monitor):
    """How many epochs of all training commands are done."""

    def __init__(self, planned: Sequence[int], earlier: int) -> None:
        """`planned` are the epochs of each training to come, which says better when it begins."""
        self.total = earlier + sum(planned)
        self.done: float = earlier
        self.max_epochs = 0
        self._earlier, self._planned = earlier, iter(planned)

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        self.max_epochs = max_epochs
        self.total += max_epochs - next(self._planned, 0)
        self.done = self._earlier + min(len(epochs), max_epochs)

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        self.done = self._earlier + epoch - 1 + fraction

    def training_ended(self, epochs: Sequence[EpochResult]) -> None:
        self._earlier += self.max_epochs
        self.done = self._earlier


class ProgressTracer(Monitor):
    """Prints `PROGRESS` and `EVALERR` on standard output. Progress never goes backwards."""

    def __init__(self, count: EpochCount) -> None:
        self._count = count
        self._percent = 0.0
        self._last = time.monotonic()

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        if time.monotonic() - self._last > SECONDS_BETWEEN_TRACES:
            self._trace(metrics)

    def training_ended(self, epochs: Sequence[EpochResult]) -> None:
        self._trace(epochs[-1].metrics if epochs else {})

    def _trace(self, metrics: Mapping[str, float]) -> None:
        self._last = time.monotonic()
        self._percent = max(self._percent, 100 * self._count.done / max(self._count.total, 1))
        criterion = next(iter(metrics.values()), math.nan)
        write_line(sys.stdout, f"PROGRESS: {self._percent:.2f}%\nEVALERR: {criterion:.7f}%")
