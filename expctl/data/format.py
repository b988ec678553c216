"""What a file format is: its keys, a parser, and the encoder that its samples go to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any, ClassVar, Generic, TypeVar

from expctl.core.errors import ExpctlError, Problem, suggestion
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import Role, Shape, Stream
from expctl.data.batching.view import View
from expctl.data.blocks import Block
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.data.encoders import ENCODERS
from expctl.data.encoders.base import Encoder, SampleKind
from expctl.data.encoders.samples import Samples, Texts
from expctl.data.keys import ClassKeys, StreamKeys
from expctl.data.labels import (
    MISSING_LABELS,
    Vocabularies,
    read_labels,
)
from expctl.data.parsing.parsed import Parsed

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
        self.key, self._lack = key, (path, what, wanted, names)

    def for_key(self, key: str) -> "MissingStream":
        """The same lack, where another key asks."""
        return MissingStream(key, *self._lack)

    @property
    def for_a_model(self) -> str:
        """The message for a user who has no config."""
        return str(self).replace(f" for {self.key};", ", which the model needs;")


@dataclass(frozen=True)
class ChosenEncoder:
    """The encoder that a stream asks for by a key, in place of its format's own."""

    name: str
    keys: StreamKeys

    @property
    def kind(self) -> type[Encoder[Any, Any]]:
        return ENCODERS[self.name]


@dataclass
class Format(ABC, Generic[R, S]):
    """Reads some streams of one data set. A simple format defines only `blocks`."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """Endings of the file names that need no `format`, in lower case and without `.gz`."""
    reader_keys: ClassVar[type[Options]] = Options
    """The format's own keys under `reader`."""
    stream_keys: ClassVar[type[StreamKeys]] = StreamKeys
    """The keys of its streams."""
    unit: ClassVar[str] = "line"
    """What the places of its blocks count."""
    gives: ClassVar[tuple[SampleKind, ...]] = ("numbers",)
    """What it can parse for an encoder that a stream asks for."""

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
    """The encoding of the text files that the format reads."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    """What the network does with each stream, where that is known."""
    reserved: Sequence[str | int] = ()
    """The columns that divide the records, and so are no part of `rest`."""
    chosen: Mapping[str, ChosenEncoder] = field(default_factory=dict, kw_only=True)
    """The encoders that streams ask for. Their `shape` and `sparse` are not in `streams`."""

    @cached_property
    def vocabularies(self) -> Vocabularies:
        """The texts of each stream that `blocks` gives as codes. `blocks` fills it."""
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

    def declared(self, name: str) -> Stream:
        """A stream as the network will take it."""
        if chosen := self.chosen.get(name):
            return chosen.kind.declare(chosen.keys)
        return self.declare(self.streams[name])

    @classmethod
    def declare(cls, keys: S) -> Stream:
        """A stream as this format gives it."""
        return Stream(keys.shape, keys.sparse or _categorical(keys), keys.axis)

    @property
    def path(self) -> str:
        """The file that messages name."""
        location = self.location
        return location if isinstance(location, str) else next(iter(location.values()))

    def location_problem(self) -> str | None:
        return None if isinstance(self.location, str) else "give one path"

    def reader_problems(self) -> Iterator[Problem]:
        """What is wrong with the reader's keys, each named relative to `reader`."""
        return iter(())

    def stream_problems(self, name: str, keys: S) -> Iterator[Problem]:
        """What is wrong with a stream's keys, each named relative to the stream."""
        has_labels = _categorical(keys) or (
            name in self.chosen and isinstance(self.chosen[name].keys, ClassKeys)
        )
        if isinstance(keys, ClassKeys) and keys.label_mapping_file and not has_labels:
            yield Problem("label_mapping_file", "only for a stream with categorical: true")

    def paths(self) -> dict[str, str]:
        """The data set's files and folders, by their keys under it; "" for a single one."""
        return {"": self.location} if isinstance(self.location, str) else dict(self.location)

    def side_files(self, name: str) -> dict[str, str]:
        """The files that a stream's own keys name."""
        keys = (dict(self.streams[name]) | dict(self.encoder_keys(name))).items()
        files = {key: path for key, path in keys if key.endswith("_file") and path}
        chosen = self.chosen.get(name)
        return files | (chosen.kind.side_files(chosen.keys) if chosen else {})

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
        dump = partial(Options.model_dump, mode="json", exclude_defaults=True, exclude=files)
        return dump(self.streams[name]) | (
            dump(self.chosen[name].keys) if name in self.chosen else {}
        )

    def stored(self) -> dict[str, Stream]:
        """The streams as `blocks` must give them."""
        return {name: self.declare(self.streams[name]) for name in self.names}

    def where(self, place: int) -> str:
        return f"{self.path}, {self.unit} {place}"

    def shape(self, name: str) -> Shape | None:
        """The shape of a parsed sample, as far as the config or the model tells."""
        return self.streams[name].shape or self.shape_in_model(name)

    def shape_in_model(self, name: str) -> Shape | None:
        """The shape of a sample in training, unless a chosen encoder may have changed it."""
        return self.known[name].shape if name in self.known and name not in self.chosen else None

    def shape_in_header(self, name: str) -> Shape | None:
        """The shape of a parsed sample, if the file tells it before it is parsed."""
        return None

    # Handing over to the encoders.

    def outline(self, name: str) -> Stream:
        """The stream that an encoder is to be fitted to: what is known of it before parsing."""
        stream = self.declared(name)
        if name in self.chosen:
            return stream
        return replace(stream, shape=self.shape(name) or self.shape_in_header(name))

    def default_encoder(self, name: str) -> str:
        """The name of the encoder of a stream that asks for none."""
        return "classes" if _categorical(self.streams[name]) else "numbers"

    def encoder_keys(self, name: str) -> StreamKeys:
        return self.chosen[name].keys if name in self.chosen else self.streams[name]

    def encoder_name(self, name: str) -> str:
        return self.chosen[name].name if name in self.chosen else self.default_encoder(name)

    def encoder(self, name: str, stream: Stream) -> Encoder[Any, Any]:
        kind, keys = ENCODERS[self.encoder_name(name)], self.encoder_keys(name)
        return kind(name, keys, stream, self.roles.get(name), self.real, self.encoding)

    def learned(self, name: str, fitted: Stream) -> Stream:
        """The stream that the network takes, given what its encoder's `fit` gave."""
        return fitted

    def keys_for_model(self) -> dict[str, Any]:
        """The keys of `reader` by which later data gives the same samples: JSON, with no paths."""
        own = self.options.model_dump(mode="json", exclude_defaults=True)
        streams = {name: self.settings(name) for name in self.streams}
        for name, chosen in self.chosen.items():  # Such a key may be the one that chooses.
            streams[name] |= {
                k: PurePath(p).name for k, p in chosen.kind.side_files(chosen.keys).items()
            }
        return own | {"streams": streams}

    def parsing_steps(self, name: str) -> str | None:
        """What parsing does to a record, for one who must do it in another program."""
        return None

    def samples(self, name: str, parsed: Parsed) -> Samples:
        """A stream of all records of the file, as its encoder takes it."""
        return Samples(
            column=parsed.column(name),
            texts=Texts(parsed.texts(name)),
            origin=self.path,
            widest=parsed.notes.widths.get(name),
            malformed=[record for record, _, _ in parsed.notes.faults],
            cached=parsed.origin and replace(parsed.origin, key=f"{parsed.origin.key} {name}"),
        )

    def finish(self, view: View) -> DataSet:
        """The data set that commands get."""
        return view

    def cells(self, columns: Sequence[str | int]) -> dict[str, Column]:
        """`DataSet.cells` for all records of the file."""
        return DataSet({}, {}).cells(columns)

    def check_cells(self, columns: Sequence[str | int]) -> None:
        """Raise what `cells` would for columns that the file lacks, from its header alone."""
        self.cells(columns)


def _categorical(keys: StreamKeys) -> bool:
    return isinstance(keys, ClassKeys) and keys.categorical


def suffix_of(path: str) -> str:
    """A file's suffix in lower case, and without `.gz`."""
    return PurePath(path.lower().removesuffix(".gz")).suffix
