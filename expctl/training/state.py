"""The state of training as one value, which checkpoints, rollbacks and searches all share."""

import math
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from expctl.backends.step import StepState
from expctl.core.streams import Array
from expctl.evaluation.totals import Totals, added_up
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.parallel.quantisation import Residuals


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


class Control(_Record):
    """What `auto_adjust` has decided and remembers."""

    rate: float | None = None
    """The rate per sample, once it no longer follows the schedule."""
    size: int | None = None
    """The minibatch size, once it no longer follows the schedule."""
    accepted: float | None = None
    """The last control value that was not rolled back."""
    recent: tuple[float, ...] = ()
    """The control values since the last judgement."""
    reduced: bool = False
    searched: tuple[float, ...] = ()
    """The latest rates that a search chose."""


class Position(_Record):
    """Where an epoch begins."""

    updates: int = 0
    """How many came before it."""
    passes: int = 0
    """With `validate_every`, the passes that have ended."""
    pass_began: int = 0
    """With `validate_every`, the updates that those passes made."""


class Best(_Record):
    """An epoch, counted from 1, and its score."""

    epoch: int
    value: float


class Progress(_Record):
    """All of the state but its tensors."""

    epoch: int = 0
    """How many epochs have ended."""
    minibatch: int = 0
    """How many minibatches of the next one are done."""
    sums: list[list[float]] | None = None
    """The totals of those minibatches: [averaged node, (sum, count)]."""
    seconds: float = 0
    """The time spent on those minibatches."""
    samples: int = 0
    """The criterion's count over the epochs that have ended."""
    position: Position = Position()
    """Where the epoch that is next, or in progress, begins."""
    control: Control = Control()
    best: dict[str, Best] = {}
    """The best epoch by the validation set, for each reported node that has a direction."""
    improved: Best | None = None
    """The last epoch that early stopping counted as an improvement."""
    stopped: str | None = None
    """Why training ended before its length was reached."""
    cut_short: "Progress | None" = None
    """If `max_steps` ended the last epoch early, the progress to go on from when it is raised."""

    def after(self, sums: Array, *, seconds: float) -> "Progress":
        """The progress after more minibatches, which have these sums."""
        start = np.zeros(sums.shape[1:]) if self.sums is None else np.array(self.sums)
        total = added_up(start, sums)[-1].tolist()
        return self.changed(minibatch=self.minibatch + len(sums), sums=total, seconds=seconds)

    def next_epoch(self, samples: int, position: Position) -> "Progress":
        """The progress once the epoch has ended, after so many samples."""
        ended = self.changed(epoch=self.epoch + 1, minibatch=0, sums=None, seconds=0)
        return ended.changed(samples=self.samples + samples, position=position)

    def totals(self, graph: Graph) -> Totals:
        """The totals of the epoch so far."""
        table = np.array(self.sums) if self.sums else np.zeros((len(graph.averaged), 2))
        return Totals(graph, graph.averaged, table)

    @property
    def diverged(self) -> bool:
        """Whether the criterion of the epoch so far is not finite."""
        return self.sums is not None and not math.isfinite(self.sums[0][0])


@dataclass(frozen=True)
class ExchangeState:
    """What a parallel method remembers between chunks."""

    residuals: Residuals | None = None
    """What quantisation has left out of the gradients so far."""
    pending: Array | None = None
    """With `buffered_async`, the totals that are summed but not yet applied."""
    block_start: Array | None = None
    """The weights with which the ranks left their last meeting, end to end."""
    block_velocity: Array | None = None


class StatePart(Flag):
    """Parts of a state's tensors, to say which of them differ between ranks."""

    NONE = 0
    WEIGHTS = auto()
    OPTIMIZER = auto()
    RESIDUALS = auto()
    OTHER = auto()
    ALL = WEIGHTS | OPTIMIZER | RESIDUALS | OTHER


@dataclass(frozen=True)
class TrainingState:
    """All that one rank needs to go on training, beside its `TrainingSpec`."""

    step: StepState
    progress: Progress = field(default_factory=Progress)
    exchange: ExchangeState = ExchangeState()
    anchor: "TrainingState | None" = None
    """Where a rollback would return to, if that is an earlier state."""

    def changed(self, **progress: Any) -> "TrainingState":
        """The state with some fields of its progress changed."""
        return replace(self, progress=self.progress.changed(**progress))

    def model(self, first: Model) -> Model:
        """The model that is validated and saved: the first one, with the averages or weights."""
        trained = {n: np.asarray(x) for n, x in {**self.step.weights, **self.step.averages}.items()}
        return replace(first, tensors={**first.tensors, **trained})
