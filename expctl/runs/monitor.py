"""What an action tells the run while it works. Text goes to `logging`, under `expctl`."""

from collections.abc import Mapping, Sequence
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.runs.training_results import EpochResult, SpanResult

Result = dict[str, Any]
"""An action's entry in results.json."""


class Stopped(ExpctlError):
    """Raised by a monitor to end the run early. The run's status is then `interrupted`."""


class Monitor:
    """Is told of a run's progress. This one ignores it; subclasses show it or record it."""

    def command_began(self, command: str, action: str) -> None:
        """The runner starts one action of a block."""

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        """Training starts, or continues after these finished epochs."""

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        """`samples` more were trained on in this epoch, counted from 1.

        `metrics` are the means over the epoch so far, criterion first.
        """

    def logged(self, spans: Sequence[SpanResult]) -> None:
        """More spans of `log_every` are done. A training that continues first gives its earlier."""

    def epoch_ended(self, epochs: Sequence[EpochResult]) -> None:
        """The last of these epochs has ended and is saved. A rollback can shorten the list."""

    def training_ended(self, epochs: Sequence[EpochResult]) -> None:
        """The final model is saved."""

    def command_ended(self, result: Result) -> None:
        """The action has succeeded."""


class Monitors(Monitor):
    """Tells several monitors, in order."""

    def __init__(self, *monitors: Monitor | None) -> None:
        self._monitors = [monitor for monitor in monitors if monitor is not None]

    def command_began(self, command: str, action: str) -> None:
        for monitor in self._monitors:
            monitor.command_began(command, action)

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        for monitor in self._monitors:
            monitor.training_began(max_epochs, epochs)

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        for monitor in self._monitors:
            monitor.stepped(epoch, fraction, samples, metrics)

    def logged(self, spans: Sequence[SpanResult]) -> None:
        for monitor in self._monitors:
            monitor.logged(spans)

    def epoch_ended(self, epochs: Sequence[EpochResult]) -> None:
        for monitor in self._monitors:
            monitor.epoch_ended(epochs)

    def training_ended(self, epochs: Sequence[EpochResult]) -> None:
        for monitor in self._monitors:
            monitor.training_ended(epochs)

    def command_ended(self, result: Result) -> None:
        for monitor in self._monitors:
            monitor.command_ended(result)
