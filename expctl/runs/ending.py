"""Recording how a run ends, whatever ends it."""

import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.settings import Settings
from expctl.core.signals import Interrupted, stop_signals
from expctl.core.timing import take_profile
from expctl.runs.display import markers
from expctl.runs.display.log import OFF_SCREEN
from expctl.runs.display.screen import Screen
from expctl.runs.monitor import Monitor, Result, Stopped
from expctl.runs.records.run_records import RunRecords

log = logging.getLogger(__name__)


@dataclass
class RunEnding(Monitor):
    """Records a run's end: a refusal until training begins or a command ends, later a failure."""

    settings: Settings
    began: float
    records: RunRecords | None
    """The folder's records on rank 0, and None on the others."""
    screen: Screen
    _under_way = False

    def training_began(self, max_epochs: int, epochs: object) -> None:
        self._under_way = True

    def command_ended(self, result: Result) -> None:
        self._under_way = True

    @contextmanager
    def recorded(self) -> Iterator[None]:
        try:
            yield
            self._conclude("completed")
            if self.records and self.settings.done_file:
                markers.write_done_file(self.settings.done_file)
        except BaseException as error:
            cause = _logged(error)
            if isinstance(error, Refusal) and not self._under_way:
                raise
            stopped = isinstance(error, Interrupted | Stopped | KeyboardInterrupt)
            with suppress(ExpctlError):  # The first error is the one to show.
                self._conclude("interrupted" if stopped else "failed", error=cause)
            if isinstance(error, Refusal):
                raise ExpctlError(cause) from error
            raise
        markers.announce_completion()

    def _conclude(self, status: str, **more: Any) -> None:
        if self.records is None:
            return
        if self.settings.profile:
            profile = take_profile()
            rest = time.monotonic() - self.began - sum(profile.values())
            more["profile"] = profile | {"other": max(rest, 0)}
        with stop_signals(wait=True):
            self.screen.conclude(self.records.close(status, **more), self.records.folder)


def _logged(error: BaseException) -> str:
    """Put the cause in the logs, in CNTK's words. The runner's caller shows it on the screen."""
    if isinstance(error, ExpctlError | Interrupted | OSError):
        cause = str(error)
    else:
        cause = traceback.format_exception_only(error)[-1].strip()
        log.error("%s", "".join(traceback.format_exception(error)), extra=OFF_SCREEN)
    log.error("EXCEPTION occurred: %s", cause, extra=OFF_SCREEN)
    return cause
