"""What a training reports: each epoch's scores, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from expctl.graph.traits import Direction


@dataclass(frozen=True)
class EpochResult:
    """The scores of an epoch that has ended."""

    epoch: int
    """The epoch's number, counted from 1."""
    samples: int
    seconds: float
    metrics: dict[str, float]
    """The means over the epoch's minibatches, criterion first."""
    validation: dict[str, float] | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class BestEpoch:
    """The epoch whose model scored best on the validation set, by one node."""

    epoch: int
    value: float
    path: str


@dataclass(frozen=True)
class TrainingResult:
    """A training that has ended."""

    model: str
    """The path of the final model."""
    epochs: Sequence[EpochResult]
    directions: Mapping[str, Direction]
    best: Mapping[str, BestEpoch]
    stopped: str | None
    """Why training ended before `max_epochs`."""
    final_epoch: int | None
    """The epoch that early stopping made the final model."""

    def as_json(self) -> dict[str, Any]:
        epochs = [epoch.as_json() for epoch in self.epochs]
        always = {"model": self.model, "epochs": epochs, "directions": dict(self.directions)}
        best = {node: asdict(found) for node, found in self.best.items()}
        others = {"stopped": self.stopped, "best": best, "final_epoch": self.final_epoch}
        return always | {key: value for key, value in others.items() if value}
