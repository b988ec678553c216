"""What a `reader` section says, and what is wrong with it, before any file is opened."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError

from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.options import Options
from expctl.core.plugins import provider
from expctl.core.streams import Role, Stream
from expctl.data.encoders import ENCODERS, optional_encoders
from expctl.data.format import ChosenEncoder, Format, suffix_of
from expctl.data.formats import FORMATS
from expctl.data.formats.table.base import Table
from expctl.data.options import ReaderOptions, StreamOptions

T = TypeVar("T", bound=Options)
AnyFormat = Format[Any, Any]

_KINDS = dict(FORMATS)
_ENCODERS = optional_encoders()


class Declarations:
    """The part of a `Source` that needs only the config."""

    def __init__(self, reader: ReaderOptions, real: str) -> None:
        self.reader = reader
        self._real = real
        self._roles: Mapping[str, Role] = {}

    @property
    def data_sets(self) -> tuple[str, ...]:
        """The names of the files and of the holdouts."""
        return tuple(dict.fromkeys([*self.reader.files, *self.reader.held_out]))

    def declared(self) -> dict[str, Stream]:
        """Every stream, with the shape None where it must be learned."""
        streams = self.reader.streams.items()
        try:
            file = self._file(self._principal(), ())
        except Refusal:
            return {name: Stream(s.shape, s.sparse or s.categorical, s.axis) for name, s in streams}
        return {name: file.declared(name) for name in file.streams}

    def problems(self, data_set: str, names: Iterable[str]) -> list[Problem]:
        """What stands in the way of reading these streams of a data set."""
        names = list(names)
        try:
            file = self._file(data_set, names)
        except Refusal as refusal:
            return list(refusal.problems)
        problems = [*self._idle_keys(), *self._split_problems()]
        if trouble := file.location_problem():
            problems.append(Problem(f"reader.files.{self.reader.origin(data_set)}", trouble))
        problems += [Problem(f"reader.{p.key}", p.message) for p in file.reader_problems()]
        for name in names:
            for problem in file.stream_problems(name, file.streams[name]):
                key = f"reader.streams.{name}.{problem.key}".rstrip(".")
                problems.append(Problem(key, problem.message))
        return problems

    def paths(self, data_set: str, names: Iterable[str]) -> dict[str, str]:
        """Every file and folder that the config names for these streams, by its dotted key."""
        origin = self.reader.origin(data_set)
        try:
            file = self._file(data_set, names)
        except Refusal:
            location = self.reader.files.get(origin)
            return {f"reader.files.{origin}": location} if isinstance(location, str) else {}
        paths = {f"reader.files.{origin}.{key}".rstrip("."): p for key, p in file.paths().items()}
        for name in file.names:
            paths |= {f"reader.streams.{name}.{k}": p for k, p in file.side_files(name).items()}
        return paths

    def main_path(self, data_set: str) -> str | None:
        """The file that stands for a data set; None if the config is at fault."""
        try:
            file = self._file(data_set, ())
        except Refusal:
            return None
        return None if file.location_problem() or not file.location else file.path

    def assumed(self, name: str, stream: Stream) -> Stream:
        """A stream that was stored without its reader's keys, given that this is the reader."""
        origin = self._principal()
        file, encoding = self._file(origin, [name]), dict(stream.encoding)
        if "columns" in encoding:  # A table's header would tell, but the file may be gone.
            plain = "classes" if stream.labels else "numbers"
            encoder = "features" if "categories" in encoding else plain
        else:
            encoder = file.encoder_name(name)
        files = set(file.side_files(name))
        if "label_mapping_file" in files:
            encoding["listed"] = True
        read_as = self._read_as(origin, file, name, encoder)
        read_as["files"] = sorted(files - {"label_mapping_file"})
        return replace(stream, encoding=encoding, read_as=read_as)

    def _read_as(self, origin: str, file: AnyFormat, name: str, encoder: str) -> dict[str, Any]:
        """`Stream.read_as`. An encoder stores what it needs of the files that its keys name."""
        reader = self.reader.model_dump(include={"encoding", "max_errors"}, exclude_defaults=True)
        reader |= {"format": self._format_name(origin), **file.keys_for_model()}
        if (time := self.reader.window_time) is not None and isinstance(file, Table):
            reader["split"] = {"time": file.column_name(time)}
        files = sorted(
            file.side_files(name).keys() - ENCODERS[encoder].stream_keys.model_fields.keys()
        )
        facts = {"name": name, "encoder": encoder, "reader": reader, "suffix": suffix_of(file.path)}
        modules = (type(file).__module__, ENCODERS[encoder].__module__)
        extras = {"files": files, "plugins": sorted({p for m in modules if (p := provider(m))})}
        return facts | {key: value for key, value in extras.items() if value}

    def _principal(self) -> str:
        files = self.reader.files
        return "train" if "train" in files else next(iter(files), "train")

    def _format_name(self, origin: str) -> str | None:
        location = self.reader.files[origin]
        claimed = (name for name, kind in _KINDS.items() if kind.claims(location))
        return self.reader.format or next(claimed, None)

    def _file(
        self, data_set: str, names: Iterable[str], known: Mapping[str, Stream] | None = None
    ) -> AnyFormat:
        reader, origin, names = self.reader, self.reader.origin(data_set), sorted(names)
        if origin not in reader.files:
            raise Refusal.of(f"reader.files.{origin}", self._no_such_data_set(data_set))
        if undeclared := [name for name in names if name not in reader.streams]:
            have = f"not declared; the reader has: {', '.join(reader.streams) or 'no streams'}"
            raise Refusal(Problem(f"reader.streams.{name}", have) for name in undeclared)
        if (format_name := self._format_name(origin)) is None:
            raise Refusal.of(
                "reader.format",
                f"the name {reader.files[origin]} does not tell the format; "
                f"give one of {', '.join(FORMATS)}",
            )
        kind = _KINDS[format_name]
        streams, chosen = {}, {}
        for name in reader.streams:
            keys = with_implied_keys(name, reader.streams)
            streams[name] = _own(kind.stream_keys, keys, f"reader.streams.{name}")
            asked = _chosen_encoder(name, keys, format_name)
            if encoder := _as_trained(name, asked, (known or {}).get(name), format_name):
                encoded = {"shape": None, "sparse": False}
                encoded |= {"sequence": False} if encoder.kind.makes_steps else {}
                streams[name], chosen[name] = streams[name].model_copy(update=encoded), encoder
        options = _own(kind.reader_keys, reader, "reader")
        how = self._real, reader.encoding, self._roles, reader.split.reserved
        return kind(reader.files[origin], options, streams, names, known or {}, *how, chosen=chosen)

    def _no_such_data_set(self, data_set: str) -> str:
        if self.reader.origin(data_set) != data_set:
            return f"is missing, and reader.holdout takes {data_set} from it"
        have = ", ".join(self.data_sets) or "none"
        return (
            f"there is no data set {data_set} (the reader has: {have}); "
            f"give its file or a reader.holdout{suggestion(data_set, self.data_sets)}"
        )

    def _split_problems(self) -> Iterator[Problem]:
        reader, folds = self.reader, self.reader.split.folds
        for name in reader.fractions.keys() & reader.files.keys():
            message = f"reader.files has {name} too; set one of them to null"
            yield Problem(f"reader.holdout.{name}", message)
        if dict(reader)["window"] and reader.split.stratify is not None and not reader.split.group:
            message = "would put overlapping windows in different data sets; split by time or group"
            yield Problem("reader.split.stratify", message)
        if folds and reader.split.fold is None:
            yield Problem(
                "reader.split.folds",
                "makes a sweep, for which it must have one value, in the top-level reader; "
                "for a single run, name one of them in reader.split.fold",
            )
        if folds and sum(reader.fractions.values()) + 1 / folds >= 1:
            message = f"with one of {folds} folds, the fractions leave nothing to train on"
            yield Problem("reader.holdout", message)

    def _idle_keys(self) -> Iterator[Problem]:
        """The keys that none of the reader's formats has, nor the encoder of their stream."""
        used = sorted({name for origin in self.reader.files if (name := self._format_name(origin))})
        sections: list[tuple[str, Options, str]] = [("reader", self.reader, "reader_keys")]
        for name in self.reader.streams:
            keys = with_implied_keys(name, self.reader.streams)
            sections.append((f"reader.streams.{name}", keys, "stream_keys"))
        for prefix, section, attribute in sections:
            given = section.model_dump(exclude_defaults=True)
            for key in given:
                takers = [n for n, f in _KINDS.items() if key in getattr(f, attribute).model_fields]
                needs = [
                    e.chosen_by for e in _ENCODERS.values() if key in e.stream_keys.model_fields
                ]
                if set(takers) & set(used) or set(needs) & set(given):
                    continue
                if takers:
                    message = f"does nothing for {' or '.join(used)}; it is for {', '.join(takers)}"
                    message += "".join(f", or a stream with {other}" for other in needs)
                    yield Problem(f"{prefix}.{key}", message)
                elif needs and section is not self.reader:
                    yield Problem(f"{prefix}.{key}", f"does nothing without {needs[0]}")


def with_implied_keys(name: str, streams: Mapping[str, StreamOptions]) -> StreamOptions:
    """`block` alone is of words, and a stream that is `next_of` tokens is read as those are."""
    given = streams[name].model_dump(exclude_defaults=True)
    followed = streams.get(leader := given.get("next_of", ""))
    theirs = followed.model_dump(exclude_defaults=True) if followed else {}
    if followed is None or not theirs.keys() & {"tokenizer", "block"}:
        implied = {"tokenizer": "word"} if "block" in given and "tokenizer" not in given else {}
        return streams[name].model_copy(update=implied)
    if "next_of" in theirs:
        raise Refusal.of(f"reader.streams.{name}.next_of", "must name a stream of words")
    for key, value in given.items():
        if key not in ("next_of", "sparse") and theirs.get(key, key == "sequence") != value:
            message = f"give it to {leader}, whose tokens {name} shares"
            raise Refusal.of(f"reader.streams.{name}.{key}", message)
    return with_implied_keys(leader, streams).model_copy(update={"next_of": leader})


def _chosen_encoder(name: str, keys: StreamOptions, format_name: str) -> ChosenEncoder | None:
    """The encoder that a stream's keys ask for, if any."""
    prefix, given = f"reader.streams.{name}", keys.model_dump(exclude_defaults=True)
    for key in _KINDS[format_name].stream_keys.model_fields:
        given.pop(key, None)  # A format's own key hides that of an encoder.
    asked = {kind.chosen_by: n for n, kind in _ENCODERS.items() if kind.chosen_by in given}
    if not asked:
        return None
    key, *others = [*asked, *(["categorical"] if keys.categorical else [])]
    if others:
        raise Refusal.of(f"{prefix}.{key}", f"give {key} or {others[0]}, not both")
    kind = _ENCODERS[asked[key]]
    if kind.takes not in _KINDS[format_name].gives:
        givers = ", ".join(n for n in sorted(_KINDS) if kind.takes in _KINDS[n].gives)
        raise Refusal.of(f"{prefix}.{key}", f"does nothing for {format_name}; it is for {givers}")
    return ChosenEncoder(asked[key], _own(kind.stream_keys, keys, prefix))


def plugin_needed(stream: Stream, what: str) -> str:
    """What to say of a model's stream whose format or encoder is not there."""
    plugins = " and ".join(stream.read_as.get("plugins", ())) or "its plugin"
    advice = "add it with --plugin" if plugins.endswith(".py") else "install that"
    return f"needs the {what}, of {plugins}; {advice}"


def _as_trained(
    name: str, asked: ChosenEncoder | None, stream: Stream | None, format_name: str
) -> ChosenEncoder | None:
    """A model's stream keeps the encoder that it chose, whether or not the config still asks."""
    if stream is None or not stream.read_as:
        return asked
    prefix, trained = f"reader.streams.{name}", stream.read_as["encoder"]
    if trained not in ENCODERS:
        raise Refusal.of(prefix, plugin_needed(stream, f"encoder {trained}"))
    if asked and asked.name != trained:
        raise Refusal.of(f"{prefix}.{asked.kind.chosen_by}", "the model was trained without it")
    if asked or not (kind := ENCODERS[trained]).chosen_by:
        return asked
    if kind.takes not in _KINDS[format_name].gives:
        message = f"the model was trained with {kind.chosen_by}, which is not for {format_name}"
        raise Refusal.of(prefix, message)
    keys = stream.read_as["reader"]["streams"][stream.read_as["name"]]
    own = {key: keys[key] for key in keys.keys() & kind.stream_keys.model_fields.keys()}
    return ChosenEncoder(trained, kind.stream_keys.model_validate(own))


def _own(kind: type[T], section: Options, prefix: str) -> T:
    """The keys of a section that one format or encoder has."""
    given = section.model_fields_set & kind.model_fields.keys()
    try:
        return kind.model_validate({key: getattr(section, key) for key in given})
    except ValidationError as error:
        raise Refusal(
            Problem(".".join([prefix, *map(str, e["loc"])]), e["msg"].removeprefix("Value error, "))
            for e in error.errors()
        ) from None
