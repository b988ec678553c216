"""The state of training as one value, which checkpoints, rollbacks and searches all share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

OF_METHOD = "parallel/"
"""Begins the names of the tensors that a parallel method keeps beside the stepper's."""
OF_RANK = OF_METHOD + "rank/"
"""Those of them that mean nothing on another number of ranks."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def changed(self, **values: Any) -> Any:
        return self.model_copy(update=values)


class Control(_Record):
    """What `auto_adjust` has decided and remembers."""

    rate: float | None = None
    """Per sample, once it no longer follows the schedule."""
    size: int | None = None
    """The minibatch size, likewise."""
    accepted: float | None = None
    """The last control value that was not rolled back."""
    recent: tuple[float, ...] = ()
    """The control values since the last judgement."""
    reduced: bool = False
    searched: tuple[float, ...] = ()
    """The latest rates that a search chose."""


class Best(_Record):
    epoch: int
    value: float


class Progress(_Record):
    """All of the state but its tensors."""

    epoch: int = 0
    """How many epochs have ended."""
    minibatch: int = 0
    """How many minibatches of the next one are done."""
    sums: list[list[float]] | None = None
    """Over those minibatches: [reported node, (sum, count)]."""
    seconds: float = 0
    """Spent on those minibatches."""
    samples: int = 0
    """The criterion's count over the epochs that have ended."""
    control: Control = Control()
    best: dict[str, Best] = {}
    """For each reported node that has a direction, by the validation set."""
    improved: Best | None = None
    """The last epoch that early stopping counted as an improvement."""
    stopped: str | None = None
    """Why training ended before `max_epochs`."""


@dataclass(frozen=True)
class TrainingState:
    tensors: Mapping[str, Any]
    """This rank's parameters, optimiser slots, truncation carries, and its parallel method's."""
    progress: Progress
    anchor: "TrainingState | None" = None
    """Where a rollback would return to, if that is an earlier state."""

    def changed(self, **progress: Any) -> "TrainingState":
        return TrainingState(self.tensors, self.progress.changed(**progress), self.anchor)
