"""What a writer is asked to write, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from typing import ClassVar

from expctl.core.streams import Shape
from expctl.data.columns import Column
from expctl.data.writers.options import FormatOptions, Kind

STANDARD_OUTPUT = "-"


@dataclass(frozen=True)
class Output:
    """One node or gradient."""

    name: str
    shape: Shape
    kind: Kind = "real"
    axis: str | None = None
    """The sequence axis, if any."""
    per_record: bool = True
    """False for what does not depend on data. Its column has one row."""
    labels: Sequence[str] | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Request:
    path: str
    """The command's `output_path`."""
    outputs: Sequence[Output]
    format: FormatOptions


@dataclass(frozen=True)
class Minibatch:
    number: int
    """From 0."""
    values: Mapping[str, Column]
    """By output. One that is the same for all data comes in the first minibatch only."""
    keys: Sequence[str] | None = None
    """What the data calls each record, if that is to be written."""
    cells: Mapping[str, Column] = field(default_factory=dict)
    """Columns of the input table to pass through."""


class Writer(ABC):
    """Made with an exit stack, which puts the finished files in place or drops them."""

    suffix: ClassVar[str]
    format_keys: ClassVar[frozenset[str]] = frozenset({"type"})
    """The keys of `format` that it follows."""
    kinds: ClassVar[tuple[Kind, ...]] = ("real", "category")
    is_text: ClassVar[bool] = False
    """Whether it can go to standard output."""
    is_table: ClassVar[bool] = False
    """Whether all outputs share rows, beside which input columns and labels' names can stand."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self.request = request

    @classmethod
    def files(cls, path: str, names: Sequence[str]) -> list[str]:
        """The files that it makes of these outputs."""
        return [path if path.lower().endswith(cls.suffix) else path + cls.suffix]

    @abstractmethod
    def write(self, minibatch: Minibatch) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Called after the last minibatch, unless there was an error."""
