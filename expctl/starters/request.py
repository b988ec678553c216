"""What the user asks a starter experiment for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Task = Literal["classification", "regression", "tagging"]

ReaderKeys = Mapping[str, object]

READER_KEYS = (
    "encoding",
    "separator",
    "decimal",
    "header",
    "quotes",
    "missing_values",
    "keep_totals",
    "format",
)
"""The reader's keys that say how a file is written, and so may be given."""


@dataclass(frozen=True)
class StarterRequest:
    data: Path
    experiment: Path
    """The file to write, to which the data's path is made relative."""
    label: str | None
    """A column's name or position, or the level of the subfolders that name pictures' classes."""
    task: Task | None
    keys: ReaderKeys

    @property
    def encoding(self) -> str:
        return str(self.keys.get("encoding", "utf-8"))
