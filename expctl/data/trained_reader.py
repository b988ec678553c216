"""Reads new data as a model's training read its own, with nothing but the model to go by."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.settings import Precision
from expctl.core.streams import Role, Stream
from expctl.data.dataset import DataSet
from expctl.data.declarations import AnyFormat, plugin_needed
from expctl.data.encoders import ENCODERS
from expctl.data.encoders.base import Encoder
from expctl.data.format import MissingStream, suffix_of
from expctl.data.formats import FORMATS
from expctl.data.options import ReaderOptions
from expctl.data.source import Source

_DATA = "data"
_IN_MEMORY = "the data"
"""What messages call records that are in no file."""
_UNDECIDING = frozenset(
    ("shape", "sparse", "sequence", "categorical", "min_count", "date_order", "folder_level")
) | {"crop", "flip", "brightness", "contrast", "saturation"}
"""A stream's keys that its shape and labels stand for, that say how a file is written, or that
only training follows."""


class TrainedReader(Source):
    """The reader that is stored with some of a model's streams. It learns nothing anew."""

    def __init__(
        self,
        streams: Mapping[str, Stream],
        roles: Mapping[str, Role],
        precision: Precision,
        data: Any = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        """`data` is a path, or records in memory. `changes` are keys of `reader` for that data."""
        self._streams, self._data = streams, data
        self._trained = _stored_keys(streams)
        self._path = fspath(Path(data).expanduser()) if isinstance(data, str | PathLike) else None
        super().__init__(self._options(changes or {}), precision)
        self._roles = roles
        for name, stream in streams.items():
            for key in stream.read_as.get("files", ()):
                if not getattr(self.reader.streams[name], key):
                    message = "training read this file, and the model does not hold it"
                    raise Refusal.of(f"reader.streams.{name}.{key}", message)

    def records(self) -> DataSet:
        """The data, encoded."""
        if self._path is not None and not Path(self._path).exists():
            raise Refusal.of(self._path, "there is no such file or folder")
        file = self._file(_DATA, self._streams, self._streams)
        if self.problems(_DATA, self._streams) and self.reader.format != self._trained["format"]:
            raise self._other_kind(file)
        try:
            for name, stream in self._streams.items():
                if file.encoder_name(name) != stream.read_as["encoder"]:
                    raise self._other_kind(file)
            return self.open(_DATA, self._streams)
        except MissingStream as missing:
            raise ExpctlError(missing.for_a_model) from missing

    def encoders(self) -> dict[str, Encoder[Any, Any]]:
        """The fitted encoder of each stream."""
        file, encoders = self._file(_DATA, self._streams, self._streams), {}
        for name, stream in self._streams.items():
            kind = ENCODERS[stream.read_as["encoder"]]
            encoders[name] = kind(name, file.encoder_keys(name), stream, self._roles.get(name))
        return encoders

    def parsing_steps(self, name: str) -> str | None:
        """What the format does to a record before the stream's encoder gets it, in words."""
        return self._file(_DATA, self._streams, self._streams).parsing_steps(name)

    def _options(self, changes: Mapping[str, Any]) -> ReaderOptions:
        keys = {**self._trained, "format": changes.get("format") or self._format()}
        if keys["format"] in FORMATS:
            own = FORMATS[keys["format"]].reader_keys.model_fields.keys()
            for key in FORMATS[self._trained["format"]].reader_keys.model_fields.keys() - own:
                keys.pop(key, None)
        if idle := sorted(changes.keys() & {"files", "holdout", "split", "shuffle", "bucket"}):
            raise Refusal.of(f"reader.{idle[0]}", "does nothing for predictions")
        try:
            keys = with_changes(keys, changes) | {"files": {_DATA: self._path or _IN_MEMORY}}
            return ReaderOptions.model_validate(keys)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(["reader", *map(str, first["loc"])])
            raise Refusal.of(key, first["msg"].removeprefix("Value error, ")) from None

    def _format(self) -> str:
        """The format of training, unless the data's name or type tells another."""
        trained: str = self._trained["format"]
        if self._path is None:
            kept = self._data is None or trained in ("text", "image", "audio")
            return trained if kept else "parquet"
        if suffix_of(self._path) == self._suffix and not Path(self._path).is_dir():
            return trained
        kinds = {trained: FORMATS[trained], **FORMATS}
        return next((name for name, kind in kinds.items() if kind.claims(self._path)), trained)

    @property
    def _suffix(self) -> str | None:
        """The suffix of the training file."""
        return next(iter(self._streams.values())).read_as.get("suffix")

    def _file(
        self, data_set: str, names: Iterable[str], known: Mapping[str, Stream] | None = None
    ) -> AnyFormat:
        from expctl.data.formats import in_memory

        file = super()._file(data_set, names, known or self._streams)
        if self._path is not None:
            return in_memory.for_path(file, self._suffix)
        if self._data is None:
            return file
        self._data = in_memory.table_of(self._data)
        return in_memory.for_records(file, self._data, self._trained.get("decimal", "."))

    def _describe(
        self, data_set: str, names: list[str], known: Mapping[str, Stream]
    ) -> dict[str, Stream]:
        raise ExpctlError(f"the model lacks the classes or the encoding of {', '.join(names)}")

    def _other_kind(self, file: AnyFormat) -> ExpctlError:
        trained = self._trained["format"]
        hint = f"; if it is {trained}, add reader.format={trained}" if self._path else ""
        return ExpctlError(
            f"the model was trained on {trained} data, and {file.path} is of another kind{hint}"
        )


def _stored_keys(streams: Mapping[str, Stream]) -> dict[str, Any]:
    """The one `reader` section that gives all these streams, under their names in the model."""
    if unknown := [name for name, stream in streams.items() if not stream.read_as]:
        raise ExpctlError(
            f"the model does not say how its input {unknown[0]} was read, as it was imported or "
            "has left the folder of its run; use the action write, with a reader"
        )
    readers = {name: deepcopy(stream.read_as["reader"]) for name, stream in streams.items()}
    declared = {name: reader.pop("streams") for name, reader in readers.items()}
    first, *others = readers
    if odd := [name for name in others if readers[name] != readers[first]]:
        raise ExpctlError(
            f"the model's inputs {first} and {odd[0]} come from different readers; "
            "use the action write, with a reader for both"
        )
    for name, stream in streams.items():
        kind, encoder = readers[name]["format"], stream.read_as["encoder"]
        if kind not in FORMATS or encoder not in ENCODERS:
            absent = f"encoder {encoder}" if kind in FORMATS else f"format {kind}"
            raise ExpctlError(f"the input {name} {plugin_needed(stream, absent)}")
    merged = {name: keys for each in declared.values() for name, keys in each.items()}
    for name, stream in streams.items():
        then = stream.read_as["name"]  # `edit` may have renamed it.
        merged[name] = dict(declared[name][then])
        if then != name and "alias" in FORMATS[readers[name]["format"]].stream_keys.model_fields:
            merged[name].setdefault("alias", then)
    for keys in merged.values():  # A model never makes expctl open a file.
        for key in [key for key in keys if key.endswith("_file")]:
            del keys[key]
    return {**readers[first], "streams": merged}


def differing_keys(first: Stream, second: Stream) -> list[str]:
    """The stored keys of `reader` by which one record gives two models different samples."""
    if not (first.read_as and second.read_as):
        return []
    a, b = _deciding_keys(first), _deciding_keys(second)
    return sorted(key for key in a.keys() | b.keys() if a.get(key) != b.get(key))


def _deciding_keys(stream: Stream) -> dict[str, Any]:
    reader, name = stream.read_as["reader"], stream.read_as["name"]
    own = {"alias": name} | reader["streams"][name]
    window = {key: value for key, value in reader.get("window", {}).items() if key != "stride"}
    return {
        **{f"reader.streams.{name}.{key}": own[key] for key in own.keys() - _UNDECIDING},
        **{f"reader.window.{key}": value for key, value in window.items()},
        **{f"reader.{key}": reader.get(key) for key in ("sentence_marks", "key_column")},
    }


def with_changes(base: Any, changes: Any) -> Any:
    """A section's keys with others laid over them, at every depth."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: with_changes(base.get(key), value) for key, value in changes.items()}}
