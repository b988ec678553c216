"""Reads the facts of a split from a file, a chunk at a time, and keeps them in the cache.

The modules that need Arrow are imported only when a key names a column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.progress import bar
from expctl.core.streams import Array
from expctl.data.blocks import Block
from expctl.data.data_file import DataFile
from expctl.data.format import MissingStream
from expctl.data.formats.table.base import Table
from expctl.data.parsing import cache
from expctl.data.parsing.contents import Stamp, hash_of
from expctl.data.parsing.parsed import Collector, Notes, Parsed, Sink
from expctl.data.splits.facts import Facts, Labels
from expctl.data.splits.options import SplitOptions

if TYPE_CHECKING:
    from expctl.data.splits.columns.cells import Chunks

_KEYS = ("stratify", "group", "column", "time")
_MALFORMED = ""
"""The fault of a record that the reader itself will name."""


@dataclass(frozen=True)
class SplitColumns:
    """The columns of one file that the keys of a split can name."""

    data: DataFile
    stream: Callable[[str, str], DataFile]
    """The file with one stream, given its name and the key that wants it."""
    max_errors: int

    def recipe(self, keys: SplitOptions) -> list[object]:
        """What tells the named columns from all others. Raises `MissingStream` if one is absent."""
        return [self._find(key, name)[0] for key, name in _named(keys).items()]

    def facts(self, keys: SplitOptions, count: Callable[[], int]) -> Facts:
        """`count` gives the number of records, and is asked only if no column tells it."""
        columns = {key: self._parsed(key, name) for key, name in _named(keys).items()}
        total = next(iter(columns.values())).notes.records if columns else count()
        usable, skipped = np.ones(total, bool), list[str]()
        for key, parsed in columns.items():
            for record, place, fault in parsed.notes.faults:
                if usable[record] and fault != _MALFORMED:
                    skipped.append(f"{self.data.file.where(place)}: {fault}")
                    self._check_errors(key, skipped)
                usable[record] = False
        if not usable.any():
            raise Refusal.of("reader.split", f"{self.data.file.path} has no record that it can use")
        classes, groups, named = (_labels(columns.get(key), usable) for key in _KEYS[:-1])
        if classes and len(classes) > 10 and (classes.sizes == 1).sum() > len(classes.codes) / 2:
            raise Refusal.of(
                "reader.split.stratify",
                f"{keys.stratify} has {len(classes):,} different values in {len(classes.codes):,} "
                "records, so they are no classes; name a column of a few",
            )
        times = self._times(columns["time"], usable) if "time" in columns else None
        if keys.time is True:
            times = (np.flatnonzero(usable).astype(np.float64),) * 2
        return Facts(self.data.file.path, usable, classes, groups, named, times, tuple(skipped))

    def group_marks(self, name: str | int) -> Array:
        """For each record, 64 bits that stand for its group in any file."""
        return self._parsed("group", name).column("value").dense()

    def _check_errors(self, key: str, skipped: list[str]) -> None:
        if len(skipped) > self.max_errors:
            hint = f"reader.max_errors={self.max_errors} allows no more such records"
            raise Refusal.of(f"reader.split.{key}", f"{skipped[-1]} ({hint})")

    def _find(self, key: str, name: str | int) -> tuple[list[object], "Chunks"]:
        """The cells that a key names, and what tells them from all others."""
        from expctl.data.splits.columns.cells import column_cells, stream_cells

        file, full_key = self.data.file, f"reader.split.{key}"
        declared = file.streams.get(str(name)) if key == "stratify" else None
        if isinstance(file, Table) and not (declared and declared.categorical):
            try:
                position = file.header.position(name, full_key)
                sheet = file.header.path.removeprefix(file.path)
                how = file.options.model_dump(mode="json"), file.encoding, file.grouped, sheet
                identity = [key, type(file).__name__, self.data.content, position, how]
                return identity, column_cells(file, position, full_key)
            except MissingStream:
                if declared is None:
                    raise
        data = self.stream(str(name), full_key)
        return [key, data.key], stream_cells(data, str(name), full_key)

    def _parsed(self, key: str, name: str | int) -> Parsed:
        from expctl.data.splits.columns.blocks import add_labels, add_times

        (identity, chunks), file = self._find(key, name), self.data.file
        size = Stamp.of(file.inputs()).size

        def parse(sink: Sink) -> Notes:
            collector = Collector(sink)
            with bar(f"reading {name} of {Path(file.path).name}", size) as advance:
                for cells in chunks(advance):
                    block = Block(cells.places)
                    for record in cells.malformed:
                        block.fault(record, _MALFORMED)
                    if key == "time":
                        add_times(block, cells, name)
                    else:
                        add_labels(block, cells, key, name)
                    collector.add(block)
            if not collector.notes.records:
                raise Refusal.of(f"reader.split.{key}", f"{file.path} holds no records")
            return collector.notes

        if not file.inputs():  # Records in memory have no content to be found by.
            return cache.derived(None, None, parse)
        return cache.fetch(hash_of(["split", name, *identity]), file.path, size, parse)

    def _times(self, parsed: Parsed, usable: Array) -> tuple[Array, Array]:
        from expctl.data.splits.columns.moments import settled_reading

        records, texts = np.flatnonzero(usable), parsed.keys
        assert texts is not None

        def values(which: str, reading: int) -> Array:
            column = which if f"rows {which}" in parsed.arrays else "start"
            return parsed.column(column).dense()[:, reading][usable]

        def cell(at: int) -> tuple[str, str]:
            return self.data.file.where(parsed.places[records[at]]), texts[records[at]]

        reading = settled_reading(partial(values, "start"), cell)
        return values("start", reading), values("end", reading)


def _named(keys: SplitOptions) -> dict[str, str | int]:
    names = {key: getattr(keys, key) for key in _KEYS}
    return {key: name for key, name in names.items() if name is not None and name is not True}


def _labels(parsed: Parsed | None, usable: Array) -> Labels | None:
    if parsed is None:
        return None
    values, texts = parsed.column("value").dense()[usable], parsed.keys
    assert texts is not None
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    examples = np.flatnonzero(usable)[firsts]
    return Labels(codes.astype(np.int32), lambda code: str(texts[examples[code]]))
