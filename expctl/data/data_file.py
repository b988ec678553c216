"""Reads one file: parses it or finds it in the cache, and deals with its malformed records."""

import heapq
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.plugins import code_hash
from expctl.core.progress import bar
from expctl.core.streams import Array
from expctl.data.format import Format
from expctl.data.parsing import cache
from expctl.data.parsing.contents import Stamp, content_hash, hash_of
from expctl.data.parsing.parsed import Collector, Memory, Notes, Parsed, Sink

Fault = tuple[int, int, str]
Findings = Iterable[tuple[int, str]]
"""Records in order, each with a message."""

_MOST_NAMED = 10
"""Skipped records that get a warning of their own."""


class DataFile:
    """The content and the parsed records of one file, for the streams that its format reads."""

    def __init__(
        self, file: Format[Any, Any], max_errors: int, warn: Callable[[str], None]
    ) -> None:
        self.file = file
        self._max_errors = max_errors
        self._warn = warn
        self._inputs = file.inputs()
        self._stamp = Stamp.of(self._inputs)
        self.content = content_hash(self._inputs, self._stamp) if self._inputs else ""
        parser = type(file).__name__ + (code_hash(type(file).__module__) or "")
        self.key = hash_of([parser, self.content, file.real, file.recipe()])

    @cached_property
    def parsed(self) -> Parsed:
        if not self._inputs:  # Records in memory have no content to be found by.
            notes = self._parse(memory := Memory())
            return Parsed(memory.arrays(), notes)
        return cache.fetch(self.key, self.file.path, self._stamp.size, self._parse)

    def sound_records(
        self, faults: Iterable[Findings] = (), warnings: Iterable[Findings] = ()
    ) -> Array | None:
        """The records that are not skipped, None for all. Warns of the others.

        `faults` and `warnings` are what each encoder finds, beyond what parsing did.
        """
        notes, places = self.parsed.notes, self.parsed.places
        late = [((n, int(places[n]), message) for n, message in found) for found in faults]
        skipped = self._skip(heapq.merge(notes.faults, *late, key=lambda fault: fault[0]))
        if len(skipped) > _MOST_NAMED:
            self._warn(
                f"{self.file.path}: {len(skipped):,} of {notes.records:,} records are malformed "
                f"and skipped; the first {_MOST_NAMED} are named above"
            )
        if len(skipped) == notes.records:
            raise MalformedData(f"{self.file.path} holds no record that is not malformed")
        for place, message in notes.warnings.values():
            self._warn(f"{self.file.where(place)}: {message}")
        for record, message in chain.from_iterable(warnings):
            self._warn(f"{self.file.where(places[record])}: {message}")
        return np.delete(np.arange(notes.records), skipped) if skipped else None

    def _skip(self, faults: Iterable[Fault]) -> list[int]:
        skipped: list[int] = []
        for record, place, message in faults:
            if skipped and skipped[-1] == record:
                continue
            described = f"{self.file.where(place)}: {message}"
            if len(skipped) == self._max_errors:
                limit = f" (one more than reader.max_errors={len(skipped)})" if skipped else ""
                raise MalformedData(described + limit)
            if len(skipped) < _MOST_NAMED:
                self._warn(f"{described}; the record is skipped")
            skipped.append(record)
        return skipped

    def _parse(self, sink: Sink) -> Notes:
        file, collector = self.file, Collector(sink)
        notes = collector.notes
        # Once glibc has freed an array this large, it reuses the memory of smaller ones. Otherwise
        # each block's temporary arrays are fresh pages, and page faults take a third of the time.
        np.empty(30 << 20, np.uint8)
        try:
            with bar(f"reading {Path(file.path).name}", self._stamp.size) as advance:
                for block in file.blocks(advance):
                    if len(block):
                        block.conform(file.stored(), file.real)
                        collector.add(block)
                    if len(notes.faults) > self._max_errors:
                        self._skip(notes.faults)
        except MalformedData:
            self._check_unchanged()
            raise
        except MemoryError:
            raise ExpctlError(f"there is not enough memory to read {file.path}") from None
        self._check_unchanged()
        if not notes.records:
            raise MalformedData(f"{file.path} holds no records")
        for name, labels in file.vocabularies.items():
            if name in file.chosen:
                collector.add_texts(name, labels)
            else:
                notes.vocabularies[name] = list(labels)
        return notes

    def _check_unchanged(self) -> None:
        if Stamp.of(self._inputs) != self._stamp:
            raise ExpctlError(f"{self.file.path} changed while it was being read; run again")
