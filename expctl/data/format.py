"""What a file format is: its keys, a parser, and what it learns from training data."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Generic, TypeVar

from expctl.core.errors import ExpctlError, Problem, suggestion
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import Array, Role, Shape, Stream
from expctl.data.batching.view import View
from expctl.data.blocks import Block
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.data.decoders import Decoder, OneHot, shape_of
from expctl.data.keys import ClassKeys, StreamKeys
from expctl.data.labels import (
    MISSING_LABELS,
    Vocabularies,
    classes_of,
    doubt_about,
    read_labels,
    spelled_as,
)
from expctl.data.parsing.parsed import Parsed

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Options)
S = TypeVar("S", bound=StreamKeys)


class MissingStream(ExpctlError):
    """A file does not hold what a key, such as `reader.streams.x`, asks for."""

    def __init__(self, key: str, path: str, what: str, wanted: str, present: Iterable[str]):
        names = list(present)
        listing = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "") or "none"
        super().__init__(
            f"{path} has no {what} {wanted!r} for {key}; "
            f"its {what}s are: {listing}{suggestion(wanted, names)}"
        )
        self.key = key


@dataclass(frozen=True)
class Scan:
    """A parsed file to learn from. For records, None stands for all."""

    parsed: Parsed
    sound: Array | None
    """The records that are not malformed; for an input of the network, only `training`."""
    training: Array | None
    """Those of them that are not held out."""


@dataclass
class Format(ABC, Generic[R, S]):
    """Reads some streams of one data set. A simple format defines only `blocks`."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """Endings of the file names that need no `format`, in lower case and without `.gz`."""
    reader_keys: ClassVar[type[Options]] = Options
    """Its own keys under `reader`."""
    stream_keys: ClassVar[type[StreamKeys]] = StreamKeys
    """The keys of its streams."""
    unit: ClassVar[str] = "line"
    """What the places of its blocks count."""

    location: str | Mapping[str, str]
    options: R
    streams: Mapping[str, S]
    """All that the reader declares."""
    names: Sequence[str]
    """The streams to read."""
    known: Mapping[str, Stream]
    """What training has learned of them, if anything."""
    real: str
    """The widest floating type to keep."""
    encoding: str = "utf-8"
    """Of the text files that it reads."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """What the network does with each stream, where that is known."""

    @cached_property
    def vocabularies(self) -> Vocabularies:
        """Filled by `blocks`, for each stream that it gives as codes."""
        return Vocabularies(self.missing_labels)

    @abstractmethod
    def blocks(self, advance: Advance) -> Iterator[Block]:
        """Parse the records, telling `advance` of the bytes read, as `open_bytes` does."""

    # What the config alone says. These open no file.

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        """Whether a data set with no `format` is of this one."""
        name = location.lower().removesuffix(".gz") if isinstance(location, str) else ""
        return name.endswith(cls.suffixes)

    @classmethod
    def declare(cls, keys: S) -> Stream:
        return Stream(keys.shape, keys.sparse or _categorical(keys), keys.axis)

    @property
    def path(self) -> str:
        """The file that messages name."""
        location = self.location
        return location if isinstance(location, str) else next(iter(location.values()))

    def location_problem(self) -> str | None:
        return None if isinstance(self.location, str) else "give one path"

    def stream_problems(self, name: str, keys: S) -> Iterator[Problem]:
        """By keys relative to the stream."""
        if isinstance(keys, ClassKeys) and keys.label_mapping_file and not keys.categorical:
            yield Problem("label_mapping_file", "only for a stream with categorical: true")

    def paths(self) -> dict[str, str]:
        """The data set's files and folders, by their keys under it; "" for a single one."""
        return {"": self.location} if isinstance(self.location, str) else dict(self.location)

    def side_files(self, name: str) -> dict[str, str]:
        """The files that a stream's own keys name."""
        keys = dict(self.streams[name]).items()
        return {key: path for key, path in keys if key.endswith("_file") and path}

    # Parsing.

    def check_streams(self) -> None:
        """Raise `MissingStream` as parsing would, if a look at the file's header can tell."""
        return

    def inputs(self) -> list[str]:
        """Every file whose content `blocks` reads."""
        return list(self.paths().values())

    def recipe(self) -> Any:
        """All else that `blocks` depends on, as JSON, with no paths: it keys the cache."""
        streams = {name: self.settings(name) for name in self.names}
        own = self.options.model_dump(mode="json", exclude_defaults=True)
        missing = {name: sorted(self.missing_labels(name)) for name in self.names}
        return [own, streams, self.encoding, missing]

    def missing_labels(self, name: str) -> frozenset[str]:
        """What stands for no label in a stream: `NA` and its like, unless listed as a class."""
        if name not in self.streams or not _categorical(self.streams[name]):
            return frozenset()
        listed = self.known[name].labels if name in self.known else None
        if not listed and (mapping := self.side_files(name).get("label_mapping_file")):
            listed = read_labels(mapping, self.encoding)
        return MISSING_LABELS.difference(listed or ())

    def settings(self, name: str) -> dict[str, Any]:
        """A stream's keys, but those that name files."""
        files = set(self.side_files(name))
        return self.streams[name].model_dump(mode="json", exclude_defaults=True, exclude=files)

    def stored(self) -> dict[str, Stream]:
        """The streams as `blocks` must give them."""
        return {name: self.declare(self.streams[name]) for name in self.names}

    def where(self, place: int) -> str:
        return f"{self.path}, {self.unit} {place}"

    def shape(self, name: str) -> Shape | None:
        """As far as it is known before parsing."""
        declared = self.streams[name].shape
        return self.known[name].shape if declared is None and name in self.known else declared

    # After parsing.

    def learn(self, name: str, scan: Callable[[], Scan]) -> Stream:
        """The stream with its shape, labels and encoding. Calling `scan` parses the file."""
        keys = self.streams[name]
        stream = replace(self.declare(keys), shape=self.shape(name))
        if _categorical(keys):
            return self.labelled(name, stream, self._classes(name, scan))
        if stream.shape is None:
            return replace(stream, shape=scan().parsed.column(name).rows.shape[1:] or (1,))
        return stream

    def lacks(self, name: str, stream: Stream) -> bool:
        """Whether something must still be learned, as for the input of an imported model."""
        return stream.shape is None or (_categorical(self.streams[name]) and not stream.labels)

    def decoder(self, name: str, stream: Stream, parsed: Parsed) -> Decoder:
        if _categorical(self.streams[name]):
            found = spelled_as(stream.labels or (), parsed.notes.vocabularies[name])
            respelled = parsed.with_vocabulary(name, found)
            return OneHot(name, stream, respelled, zeros_if_unseen=self._has_open_classes(name))
        self.check_size(name, stream, prod(parsed.column(name).rows.shape[1:]), "values a sample")
        return Decoder(name, stream, parsed)

    def finish(self, view: View) -> DataSet:
        """The data set that commands get."""
        return view

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        """`DataSet.cells` for all records of the file."""
        return DataSet({}, {}).cells(columns)

    def check_cells(self, columns: Sequence[str | int]) -> None:
        """Raise what `cells` would for columns that the file lacks, from its header alone."""
        self.cells(columns)

    def labelled(self, name: str, stream: Stream, labels: tuple[str, ...]) -> Stream:
        stream = replace(stream, shape=stream.shape or (len(labels),), labels=labels)
        origin = self.side_files(name).get("label_mapping_file")
        if not (self._has_open_classes(name) and len(labels) < prod(shape_of(stream))):
            self.check_size(name, stream, len(labels), "different labels", origin)
        return stream

    def _has_open_classes(self, name: str) -> bool:
        """Whether a stream's classes are only those that training met, so others may come."""
        listed = "label_mapping_file" in self.side_files(name)
        return _categorical(self.streams[name]) and self.roles.get(name) == "input" and not listed

    def check_size(
        self, name: str, stream: Stream, found: int, what: str, origin: str | None = None
    ) -> None:
        if found != prod(shape := shape_of(stream)):
            raise ExpctlError(
                f"reader.streams.{name} has shape {list(shape)}, "
                f"but {origin or self.path} gives it {found} {what}"
            )

    def _classes(self, name: str, scan: Callable[[], Scan]) -> tuple[str, ...]:
        if mapping := self.side_files(name).get("label_mapping_file"):
            return read_labels(mapping, self.encoding)
        # A class to predict is one even if only held-out records have it.
        labels = classes_of(scan().parsed.counts(name, scan().sound))
        size = prod(self.shape(name) or (0,))
        numbers = all(n.isdecimal() and len(n) < 11 and int(n) < size for n in labels)
        if len(labels) < size and numbers:
            return tuple(map(str, range(size)))
        if doubt := doubt_about(labels):
            log.warning(f"{self.path}: in {name}, {doubt}")
        return labels


def _categorical(keys: StreamKeys) -> bool:
    return isinstance(keys, ClassKeys) and keys.categorical
