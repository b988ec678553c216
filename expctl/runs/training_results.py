"""What a training reports: each epoch's scores, and how it ended."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from expctl.metrics.base import Direction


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
class SpanResult:
    """The scores of the minibatches since the last line that `log_every` asked for."""

    step: int
    """The updates since training began."""
    epoch: int
    minibatch: int
    """The span's last, within its epoch. Both are counted from 1."""
    samples: int
    metrics: dict[str, float]
    gradient_norm: dict[str, float]
    """For each criterion, the mean over its updates of the mean gradient's norm before clipping."""
    learning_rate: float | None = None
    learning_rate_per_sample: float | None = None
    """The rate of the last update is under the key that the config gave it."""

    @property
    def rate(self) -> dict[str, float]:
        return {key: x for key, x in self.as_json().items() if key.startswith("learning_rate")}

    @property
    def place(self) -> tuple[int, int]:
        return self.epoch, self.minibatch

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def add_spans(spans: list[SpanResult], more: Iterable[SpanResult]) -> bool:
    """Append to a list. True if training went back, so that spans from there on were replaced."""
    replaced = False
    for span in more:
        while spans and spans[-1].place >= span.place:
            replaced = bool(spans.pop())
        spans.append(span)
    return replaced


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
    """Why training ended before its length was reached."""
    final_epoch: int | None
    """The epoch that early stopping made the final model."""

    def as_json(self) -> dict[str, Any]:
        epochs = [epoch.as_json() for epoch in self.epochs]
        always = {"model": self.model, "epochs": epochs, "directions": dict(self.directions)}
        best = {node: asdict(found) for node, found in self.best.items()}
        others = {"stopped": self.stopped, "best": best, "final_epoch": self.final_epoch}
        return always | {key: value for key, value in others.items() if value}
