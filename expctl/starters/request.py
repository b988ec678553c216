"""What the user asks a starter experiment for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from expctl.core.errors import ExpctlError

Task = Literal["classification", "regression", "tagging", "language"]

ReaderKeys = Mapping[str, object]

READER_KEYS = (
    "encoding",
    "separator",
    "decimal",
    "header",
    "quotes",
    "missing_values",
    "keep_totals",
    "sheet",
    "format",
)
"""The reader's keys that say how a file is written, and so may be given."""


@dataclass(frozen=True)
class StarterRequest:
    data: Path
    experiment: Path
    """The file to write, to which the data's path is made relative."""
    labels: tuple[str, ...]
    """Columns' names or positions, or the level of the subfolders that name pictures' classes."""
    task: Task | None
    keys: ReaderKeys
    group: str | None = None
    """The column whose rows with one value stay in one data set."""
    time: str | None = None
    """The column that orders the rows; `true` for the file's order, and `false` for none."""
    class_weights: bool = False
    forecast: int | None = None
    """How many rows ahead to predict."""
    base: str | None = None
    """The pretrained model to start from: `hf:NAME` or a folder."""

    @property
    def label(self) -> str | None:
        """The one label of data that is no table."""
        if len(self.labels) > 1:
            raise ExpctlError(f"only a table takes several labels, and {self.data} is not one")
        return next(iter(self.labels), None)

    def refuse_table_flags(self) -> None:
        flags = {
            "--group": self.group,
            "--time": self.time,
            "--forecast": self.forecast,
            "--class-weights": self.class_weights,
        }
        if given := [flag for flag, value in flags.items() if value]:
            raise ExpctlError(f"{given[0]} is for a table, and {self.data} is not one")

    @property
    def encoding(self) -> str:
        return str(self.keys.get("encoding", "utf-8"))
