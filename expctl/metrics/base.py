"""What a metric is, and the table of those that an expression can call."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import ConfigDict

from expctl.core.options import Options
from expctl.core.plugins import Registry
from expctl.core.streams import Array, Shape

State = TypeVar("State")

Direction = Literal["lower", "higher"]
"""Which values of a score are the better ones."""


@dataclass(frozen=True)
class Samples:
    """One minibatch, as a metric gets it."""

    inputs: tuple[Array, ...]
    """Each argument's values, as [sample, *shape]. On a sequence each step is a sample."""
    blocks: Array
    """Each sample's block: the part of the data set with which it is resampled."""
    block_count: int = 1
    starts: Array | None = None
    """On a sequence, the first sample of each record that has any."""
    class_names: tuple[str, ...] | None = None
    """What the elements of the first argument are called, if that is known."""


class Scarcity(NamedTuple):
    """How few samples decide a score. They count as `independent` says."""

    support: float = math.inf
    """The fewest samples that the score rests on, such as those of the rarest class. A perfect
    score is the same in every resample, so its interval follows from this instead."""
    freedom: float = math.inf
    """The degrees of freedom of the resamples' variance."""
    leeway: tuple[float, float] = (0, 0)
    """How far the score falls and rises with outcomes so rare that the data may lack them. No
    resample has what the data lacks, such as a hit in a rare class that was never found."""


class Argument(Protocol):
    """What is known of a metric's argument before any data is read. It prints as `z is [3]`."""

    @property
    def shape(self) -> Shape: ...


class Metric(Options, Generic[State]):
    """A score of a whole data set. Its fields are the options that follow its arguments.

    Each rank `update`s a state of its own with its minibatches. Those states are `merge`d, and
    `result` gives the score: NaN where the data leaves it undefined.
    """

    # Reading the fields' docstrings from the source would slow the start of every command.
    model_config = ConfigDict(use_attribute_docstrings=False)

    arguments: ClassVar[tuple[str, ...]] = ("target", "prediction")
    """The names of the nodes that it takes."""
    direction: ClassVar[Direction | None] = None
    """Which values are the better ones."""
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The least and the most that it can be."""
    undefined_if: ClassVar[str] = "the data has nothing that it can score"
    """Why the result is NaN when it is, for the log."""
    needs_sequences: ClassVar[bool] = False
    """Whether its arguments must be sequences."""
    reduced_by: ClassVar[str | None] = None
    """An op of the same arguments. If given, `update` gets that op's values in their place."""

    def check(self, *arguments: Argument) -> None:
        """Raise `ValueError` if the arguments do not fit. By default they need one shape."""
        first, *others = arguments
        for other in others:
            if [n for n in first.shape if n != 1] != [n for n in other.shape if n != 1]:
                raise ValueError(f"{first} but {other}")

    def check_class_names(self, names: tuple[str, ...] | None) -> None:
        """Raise `ValueError` if the metric cannot work with these `Samples.class_names`."""

    @abstractmethod
    def update(self, state: State | None, samples: Samples) -> State:
        """The state with a minibatch added. The first call gets None; a state may be reused."""

    @abstractmethod
    def merge(self, first: State, second: State) -> State:
        """The state of two parts of a data set together."""

    @abstractmethod
    def result(self, state: State) -> float:
        """The score of all the samples in a state."""

    def resampled(self, state: State, weights: Array) -> Array | None:
        """A score for each row of `weights`, which says how many times each block counts.

        A costly metric may score only the first rows. One that gives None has no interval.
        """
        return None

    def scarcity(self, state: State, group_size: float) -> Scarcity:
        """What the resamples cannot show. `group_size` is the mean number of records in a group."""
        return Scarcity()

    def bias(self, state: State, weights: Array) -> float:
        """How far noise alone may have raised the score. Its interval reaches so much lower."""
        return 0


def independent(counts: Array, group_size: float) -> Array:
    """From counts as [block, class]: how many of each class's samples are independent.

    Those of one group may be copies of one another, and a block holds whole groups.
    """
    return np.asarray(np.maximum(counts.sum(0) / group_size, (counts > 0).sum(0)))


MetricType = TypeVar("MetricType", bound=type[Metric[Any]])

METRICS: dict[str, type[Metric[Any]]] = {}
_INSTALLED: Registry[type[Metric[Any]]] = Registry("expctl.metrics", {})


def metric(name: str) -> Callable[[MetricType], MetricType]:
    """Make a subclass of `Metric` a function of the expression language."""

    def register(kind: MetricType) -> MetricType:
        METRICS[name] = kind
        return kind

    return register


def find_metric(name: str) -> type[Metric[Any]] | None:
    """The metric of a name. An installed package's hides a built-in one."""
    return _INSTALLED.get(name) or METRICS.get(name)


def metric_names() -> list[str]:
    return list({**METRICS, **dict.fromkeys(_INSTALLED)})
