"""Reads data as the experiment that `expctl init` writes will, so that the two agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from expctl.core.errors import ExpctlError
from expctl.core.streams import Stream
from expctl.data.columns import SparseRows
from expctl.data.data_file import DataFile
from expctl.data.dataset import DataSet
from expctl.data.declarations import AnyFormat
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.data.splits.split import Division

_ANY_NUMBER = 10**9


@dataclass(frozen=True)
class Findings:
    labels: Mapping[str, tuple[str, ...]]
    """The classes of each target; none for a quantity."""
    counts: Mapping[str, tuple[int, ...]]
    """The samples of each of those classes in the training file."""
    records: int
    """The sound ones in the training file."""
    samples: int
    """Of the first target in those records."""
    skipped: int
    """The most malformed records in one file."""
    first_fault: tuple[str, str] | None
    """The place, such as `line 3`, and the fault of the training file's first malformed record."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Of the first target."""
        return next(iter(self.labels.values()))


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

    def findings(self, target: str, *others: str) -> Findings:
        """The arguments are the streams to predict."""
        targets = (target, *others)
        self._roles = {n: "target" if n in targets else "input" for n in self.reader.streams}
        file = self.training_file(self.reader.streams)
        notes = DataFile(file, _ANY_NUMBER, lambda _: None).parsed.notes
        first = notes.faults[0][1:] if notes.faults else None
        if first and len(notes.faults) == notes.records:
            raise ExpctlError(f"{file.where(first[0])}: {first[1]}")
        streams = self.describe("train", self.reader.streams)
        opened = {name: self.open(name, streams) for name in self.reader.files}
        lengths, records = opened["train"].lengths(target), len(opened["train"])
        return Findings(
            labels={name: streams[name].labels or () for name in targets},
            counts={name: _class_counts(opened["train"], name, streams[name]) for name in targets},
            records=records,
            samples=records if lengths is None else int(lengths.sum()),
            skipped=max(len(data.columns[target]) - len(data) for data in opened.values()),
            first_fault=first and (file.where(first[0]).rpartition(", ")[2], first[1]),
        )

    def division(self) -> Division:
        """How `holdout` and `split` divide the training file. Refuses an empty data set."""
        divider = self._divider("train", self._read(self.training_file(())))
        for name in self.data_sets:
            divider.check(name)
        return divider.division()


def _class_counts(data: DataSet, name: str, stream: Stream) -> tuple[int, ...]:
    if not stream.labels:
        return ()
    rows = data.only([name]).take(np.arange(len(data)))[name].rows
    assert isinstance(rows, SparseRows)
    return tuple(np.bincount(rows.indices, minlength=len(stream.labels)).tolist())
