"""What a writer is asked to write, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod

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
    one_hot: bool = False
    """Whether it is a categorical stream, in which zeros stand for a class that is unknown."""
    title: str | None = None
    """What its columns in a table are named after. Default: its name."""

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Request:
    files: Sequence[str]
    """One file for all outputs, or one for each."""
    outputs: Sequence[Output]
    format: FormatOptions


@dataclass(frozen=True)
class Minibatch:
    number: int
    """The minibatch's number, counted from 0."""
    values: Mapping[str, Column]
    """Each output's values. One that is the same for all data is in the first minibatch only."""
    keys: Sequence[str] | None = None
    """What the data calls each record, if that is to be written."""
    cells: Mapping[str, Column] = field(default_factory=dict)
    """Columns of the input table to pass through."""
    rows: Column | None = None
    """Each record's row in the input table, or each step's, if that is to be written."""


def row_title(taken: Container[str], title: str = "row") -> str:
    """What an added column, by default the input's row, is called beside those of these names."""
    while title in taken:
        title += "_"
    return title


class Writer(ABC):
    """Opens its files on an exit stack, so that they appear only when all is written."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self.request = request

    @abstractmethod
    def write(self, minibatch: Minibatch) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Complete the files. It is called after the last minibatch, unless there was an error."""
