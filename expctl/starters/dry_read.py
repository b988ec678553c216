"""Reads data as the experiment that `expctl init` writes will, so that the two agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from expctl.core.errors import ExpctlError
from expctl.data.data_file import DataFile
from expctl.data.declarations import AnyFormat
from expctl.data.options import ReaderOptions
from expctl.data.source import Source

_ANY_NUMBER = 10**9


@dataclass(frozen=True)
class Findings:
    classes: tuple[str, ...]
    """Of the target; none if it is a quantity."""
    records: int
    """The sound ones in the training file."""
    samples: int
    """Of the target in those records."""
    skipped: int
    """The most malformed records in one file."""
    first_fault: tuple[int, str] | None
    """The line and the fault of the training file's first malformed record."""


class DryRead(Source):
    """A reader that skips whatever is malformed. The run then finds its work in the cache."""

    def __init__(self, files: Mapping[str, Path], **keys: Any) -> None:
        paths: dict[str, Any] = {name: str(path) for name, path in files.items()}
        try:
            reader = ReaderOptions(files=paths, max_errors=_ANY_NUMBER, **keys)
        except ValidationError as error:
            first = error.errors()[0]
            message = first["msg"].removeprefix("Value error, ")
            raise ExpctlError(f"reader.{first['loc'][0]}: {message}") from None
        super().__init__(reader, "float")

    def training_file(self, names: Iterable[str]) -> AnyFormat:
        return self._checked_file("train", names, {})

    def findings(self, target: str) -> Findings:
        self._roles = {n: "target" if n == target else "input" for n in self.reader.streams}
        file = self.training_file(self.reader.streams)
        notes = DataFile(file, _ANY_NUMBER, lambda _: None).parsed.notes
        first = notes.faults[0][1:] if notes.faults else None
        if first and len(notes.faults) == notes.records:
            raise ExpctlError(f"{file.where(first[0])}: {first[1]}")
        streams = self.describe("train", self.reader.streams)
        opened = {name: self.open(name, streams) for name in self.reader.files}
        lengths, records = opened["train"].lengths(target), len(opened["train"])
        return Findings(
            classes=streams[target].labels or (),
            records=records,
            samples=records if lengths is None else int(lengths.sum()),
            skipped=max(len(data.columns[target]) - len(data) for data in opened.values()),
            first_fault=first,
        )
