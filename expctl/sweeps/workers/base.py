"""What a sweep and its workers tell each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from expctl.sweeps.trials import Outcome


@dataclass(frozen=True)
class TrialTask:
    """All that a worker needs to run or continue one trial."""

    number: int
    config: dict[str, Any]
    config_dir: str
    folder: str
    leftover: str | None
    """The `run_stamp` of a run in the folder that is not this trial's, and that it replaces."""
    objective: str | None
    maximize: bool
    pruned_by: str | None
    prune_after: int
    medians: list[float]
    """For each epoch, the validation value that the trial must have reached."""
    halves: bool = False
    pause_at: int | None = None
    """The epoch after which the trial waits to be compared with the others."""


@dataclass(frozen=True)
class Progress:
    """How far a running trial has come."""

    epoch: int
    epochs: int
    metrics: dict[str, float | None]
    """The means over the epoch so far; None where one is not finite."""


Tell = Callable[[Progress], None]


class Worker(Protocol):
    """Runs one trial at a time, in a process of this machine or as a launcher's job."""

    def run(self, task: TrialTask, tell: Tell) -> Outcome:
        """Wait for the trial to end, and say how it did."""

    def interrupt(self) -> bool:
        """Ask the trial to write a checkpoint and stop. False if it cannot be asked."""

    def close(self) -> None:
        """Free what the worker holds."""
