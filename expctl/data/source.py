"""The data sets of one `reader` section: what they hold, and their records."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.lineage import TrainedOn
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import VALIDATION, Array, Role, Stream
from expctl.core.timing import spending
from expctl.data.batching.view import View
from expctl.data.blocks import unequal_lengths
from expctl.data.data_file import DataFile
from expctl.data.dataset import DataSet
from expctl.data.declarations import AnyFormat, Declarations
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.format import MissingStream
from expctl.data.keys import AliasKeys, ClassKeys
from expctl.data.options import ReaderOptions, StreamOptions
from expctl.data.parsing.contents import Stamp, Watch, content_hash, hash_of
from expctl.data.splits import leaks
from expctl.data.splits.census import Census, take_census
from expctl.data.splits.columns.reading import SplitColumns
from expctl.data.splits.divider import Divider
from expctl.data.splits.doubts import doubts, unused_keys
from expctl.data.splits.marks import sample_marks, share_found
from expctl.data.windows.cutting import windows_of
from expctl.data.windows.records import WindowRecords, sound_windows

log = logging.getLogger(__name__)


class Source(Declarations):
    """Opens no file until `describe` or `open` needs it."""

    def __init__(self, reader: ReaderOptions, precision: Precision) -> None:
        super().__init__(reader, stored_type(precision))
        self._trained_on: Sequence[TrainedOn] = ()
        self._warn = cache(log.warning)
        self._contents: dict[tuple[str, ...], str] = {}

    def for_model(self, roles: Mapping[str, Role], trained_on: Sequence[TrainedOn]) -> "Source":
        """The same data, for a model that does this with its streams and keeps its own split."""
        source = copy(self)
        source._roles, source._trained_on = roles, trained_on
        return source

    def quiet(self) -> "Source":
        """The same data, read without a word about skipped records or filled cells."""
        source = copy(self)
        source._warn = cache(log.debug)
        return source

    @property
    def data_sets(self) -> tuple[str, ...]:
        """The names of the data sets. With `split.column`, the file is read for them."""
        named: Sequence[str] = ()
        if self.reader.split.names_data_sets:
            named = (VALIDATION, "test")  # if it is yet to be made, or `check_split` will refuse it
            with suppress(ExpctlError):
                named = self._divider("train", self._read(self._file("train", ()))).division().names
        return tuple(dict.fromkeys([*super().data_sets, *named]))

    def describe(self, data_set: str, names: Iterable[str]) -> dict[str, Stream]:
        """These streams with their shapes, labels and encodings.

        They are learned from `train` where that exists and holds the stream.
        """
        with spending("reading"):
            return self._describe(data_set, list(names), {})

    def open(self, data_set: str, streams: Mapping[str, Stream]) -> DataSet:
        """The records of these streams, as `describe` or a stored model gives them."""
        with spending("reading"):
            streams = self._complete(data_set, streams)
            file = self._checked_file(data_set, streams, streams)
            watch = Watch(list(file.paths().values()))
            reading = self._read(file)
            parsed = reading.parsed
            encoders = {name: file.encoder(name, stream) for name, stream in streams.items()}
            samples = {n: encoders[n].prepare(file.samples(n, parsed)) for n in streams}
            sound = reading.sound_records(
                [
                    *(encoders[name].faults(samples[name]) for name in streams),
                    *unequal_lengths(streams, {name: samples[name].column for name in streams}),
                ],
                [encoders[name].warnings(samples[name]) for name in streams],
            )
            records, divider = (
                self._part(data_set, reading, sound),
                self._divider(data_set, reading),
            )
            view = View(
                streams,
                {name: samples[name].column for name in streams},
                self._fingerprint(data_set, reading),
                parsed.keys,
                divider.membership(records),
                records=None if divider.windows else records,
                encoders=encoders,
                samples=samples,
                watch=watch,
                file_cells=file.cells,
                file_rows=parsed.table_rows,
            )
            if divider.windows and records is not None:
                return WindowRecords.of(view, divider.windows, records, file.streams)
            return file.finish(view)

    def content(self, data_set: str, names: Iterable[str]) -> str:
        """The hash of the files that these streams of a data set come from. Parses nothing."""
        return self._read(self._file(data_set, names)).content

    def training_on(
        self, data_set: str, streams: Mapping[str, Stream], data: DataSet | None = None
    ) -> TrainedOn:
        """What a model is to remember of training on a data set: all of it, given the `data`."""
        reading = self._read(self._file(data_set, streams, streams))
        training = TrainedOn(reading.content, data_set)
        if self.reader.is_part(data_set):
            training = self._divider(data_set, reading).remembered(data_set)
        if data is None:
            return training
        marked = self._marked(streams)
        count, marks = self._divider(data_set, reading).count, sample_marks(data, marked)
        return replace(training, records=count, streams=marked, marks=marks)

    def _marked(self, streams: Iterable[str]) -> tuple[str, ...]:
        """The streams by which a record is known again: not its labels, which get corrected."""
        names = sorted(streams)
        return tuple([name for name in names if self._roles.get(name) != "target"] or names)

    def check_unseen(
        self, data_set: str, streams: Mapping[str, Stream], names: Sequence[str]
    ) -> None:
        """Refuse a held-out data set that may hold what the model was trained on.

        `streams` are all of the model's, and `names` those that are to be read.
        """
        if data_set == "train" or not self.reader.is_part(data_set) or not self._trained_on:
            return
        reading = self._read(self._file(data_set, names, streams))

        def recognised(training: TrainedOn) -> float:
            whole = copy(self)
            whole.reader = self.reader.undivided()
            renamed = not streams.keys() >= set(training.streams)
            marked = self._marked(streams) if renamed else training.streams
            try:
                data = whole.open("train", {name: streams[name] for name in marked})
            except ExpctlError:
                return 0  # Its inputs are not even of the same kind.
            return share_found(training.marks, data, marked)

        divider = self._divider(data_set, reading)
        for training in self._trained_on:
            leaks.refuse_seen(training, divider, data_set, recognised)

    def check_split(self, data_set: str, streams: Mapping[str, Stream]) -> list[Problem]:
        """Raise an `ExpctlError` if `split` cannot give the data set. Returns what to warn of."""
        reader = self.reader
        found = list(unused_keys(reader, data_set))
        if not reader.is_part(data_set) and data_set != "train":
            return found
        divider = self._divider(data_set, self._read(self._file(data_set, streams, streams)))
        if not reader.is_part(data_set):
            divider.columns.recipe(reader.split)  # A misspelt column is refused in any case.
        elif not divider.split.is_plain:
            found += doubts(divider.check(data_set))
        return found

    def split_keys(self, data_set: str, streams: Mapping[str, Stream]) -> dict[str, Any]:
        """The keys of `split` that are set, with the seed in use if the data set is carved out."""
        if not self.reader.is_part(data_set):
            return self.reader.split.model_dump(exclude_defaults=True)
        return self._divider(
            data_set, self._read(self._file(data_set, streams, streams))
        ).split.given

    def census(self, data_set: str, streams: Mapping[str, Stream]) -> Census:
        """A data set's size, and its classes: those of `split.stratify`, or else of a target."""
        with spending("reading"):
            data = self._read(self._checked_file(data_set, streams, streams))
            records = self._part(data_set, data, data.sound_records())
            divided = self.reader.is_part(data_set)
            divider, labelled = self._divider(data_set, data), records
            facts = divider.division().facts if divided else None
            if (windows := divider.windows) and records is not None:
                labelled = windows.rows(records, windows.steps("future")[:1] or range(1)).ravel()
            return take_census(data, records, facts, labelled)

    def check_streams(self, data_set: str, streams: Mapping[str, Stream]) -> None:
        """Raise `MissingStream` if the data set plainly lacks one of these. Parses no records."""
        self._file(data_set, streams, streams).check_streams()

    def check_cells(self, data_set: str, columns: Sequence[str | int]) -> None:
        """Raise an `ExpctlError` unless the data set is a table with these columns."""
        self._file(data_set, ()).check_cells(columns)

    def listing(self, data_set: str, names: Iterable[str]) -> list[str]:
        """All that a data set is parsed from, if its file lists other files; else nothing."""
        file = self._file(data_set, names)
        inputs = [] if Path(file.path).is_dir() else file.inputs()
        return inputs if set(inputs) - set(file.paths().values()) else []

    def _checked_file(
        self, data_set: str, names: Iterable[str], known: Mapping[str, Stream]
    ) -> AnyFormat:
        if problems := self.problems(data_set, names):
            raise Refusal(problems)
        return self._file(data_set, names, known)

    def _read(self, file: AnyFormat) -> DataFile:
        reading = DataFile(file, self.reader.max_errors, self._warn)
        if self._contents.setdefault(tuple(file.inputs()), reading.content) != reading.content:
            raise ExpctlError(f"{file.path} changed during the run; run again")
        return reading

    def _describe(
        self, data_set: str, names: list[str], known: Mapping[str, Stream]
    ) -> dict[str, Stream]:
        origin = self.reader.origin(data_set)
        learned: dict[str, Stream] = {}
        shared = [name for name in names if origin != "train" and self._train_may_hold(name)]
        while shared and not learned:
            try:
                learned = self._fit("train", shared, known)
            except MissingStream as missing:
                absent = missing.key.removeprefix("reader.streams.")
                shared = [name for name in shared if name != absent] if absent in shared else []
        if rest := [name for name in names if name not in learned]:
            learned |= self._fit(origin, rest, known)
        return {name: learned[name] for name in names}

    def _train_may_hold(self, name: str) -> bool:
        if self.problems("train", [name]):
            return False
        return all(Path(path).exists() for path in self.paths("train", [name]).values())

    def _fit(self, origin: str, names: list[str], known: Mapping[str, Stream]) -> dict[str, Stream]:
        """Fit the encoders of these streams on a file, less what is held out of it."""
        file = self._checked_file(origin, names, known)

        @cache
        def split() -> tuple[DataFile, Array | None]:
            reading = self._read(file)
            records = self._part(origin, reading, reading.sound_records())
            windows = self._divider(origin, reading).windows
            return reading, windows.covered(records) if windows and records is not None else records

        def read(name: str) -> tuple[Samples, Array | None]:
            reading, training = split()
            return file.samples(name, reading.parsed), training

        streams = {}
        for name in names:
            outline = file.outline(name)
            fitted = file.encoder(name, outline).fit(TrainingData(file.path, partial(read, name)))
            fitted = file.learned(name, fitted)
            encoding = {**outline.encoding, **fitted.encoding}
            read_as = self._read_as(origin, file, name, file.encoder_name(name))
            streams[name] = replace(fitted, encoding=encoding, read_as=read_as)
        return streams

    def _complete(self, data_set: str, streams: Mapping[str, Stream]) -> dict[str, Stream]:
        """The streams as the reader declares them, with what a stored model lacks learned now."""
        file = self._checked_file(data_set, streams, streams)
        complete = {}
        for name, stream in streams.items():
            declared = file.declared(name)
            if declared.shape and stream.shape and prod(declared.shape) != prod(stream.shape):
                raise ExpctlError(
                    f"reader.streams.{name} has shape {list(declared.shape)}, "
                    f"but the model takes {list(stream.shape)}"
                )
            given, taken = declared.shape or (), stream.shape or ()
            if len(given) == 3 and given[-1] > 1 and given != taken == (given[-1], *given[:-1]):
                raise ExpctlError(
                    f"reader.streams.{name} has its channels last but the model takes "
                    f"{list(taken)}, so the pixels would be mixed up; give the stream that shape, "
                    "and for pictures channels_first: true"
                )
            complete[name] = replace(stream, sparse=declared.sparse, axis=declared.axis)
        if lacking := [n for n in complete if not file.encoder(n, complete[n]).is_fitted]:
            for name, learned in self._describe(data_set, lacking, complete).items():
                shape = complete[name].shape
                complete[name] = learned if shape is None else replace(learned, shape=shape)
        return complete

    def _divider(self, data_set: str, data: DataFile) -> Divider:
        columns = SplitColumns(data, partial(self._one_stream, data_set), self.reader.max_errors)
        content = self._split_content(data) if self.reader.is_part(data_set) else data.content
        windows = windows_of(self.reader, data_set, columns)
        return Divider(self.reader, data, content, columns, self._trained_on, windows)

    def _split_content(self, data: DataFile) -> str:
        """The hash of `train` as the model's training had it, if a command leaves a file unread."""
        trained = {training.content for training in self._trained_on}
        if trained and data.content not in trained:
            with suppress(ExpctlError, OSError):
                whole = self.content("train", self._roles.keys() & self.reader.streams.keys())
                return whole if whole in trained else data.content
        return data.content

    def _one_stream(self, data_set: str, name: str, key: str) -> DataFile:
        """A file with the stream that a key of `split` names. One named there needs no entry."""
        file, alone = self._file(data_set, ()), copy(self)
        alone._real, alone._roles = "float64", {}
        if name not in file.streams:
            if not issubclass(file.stream_keys, AliasKeys):
                raise MissingStream(key, file.path, "stream", name, file.streams)
            keys = (
                {"categorical": True} if issubclass(file.stream_keys, ClassKeys) else {"shape": 1}
            )
            streams = {name: StreamOptions.model_validate(keys)}
            alone.reader = self.reader.model_copy(update={"streams": streams})
        return alone._read(alone._file(data_set, [name]))

    def _part(self, data_set: str, data: DataFile, sound: Array | None) -> Array | None:
        """The sound records of a file that belong to a data set."""
        divider = self._divider(data_set, data)
        if divider.windows:
            sound = sound_windows(divider.windows, data, sound, self._warn)
        return divider.records(data_set, sound) if self.reader.is_part(data_set) else sound

    def _fingerprint(self, data_set: str, reading: DataFile) -> str:
        """A hash of what the user gave, and not of what this version's parsers make of it."""
        file = reading.file
        keys = file.options.model_dump(mode="json", exclude_defaults=True)
        facts: list[object] = [reading.content, keys, self.reader.encoding]
        for name in file.names:
            sides = list(file.side_files(name).values())
            facts += [name, file.settings(name), sides and content_hash(sides, Stamp.of(sides))]
        if (time := self.reader.window_time) is not None:
            facts.append(time)
        if self.reader.is_part(data_set):
            split = self._divider(data_set, reading).remembered(data_set)
            facts += [data_set, {"fractions": split.holdout, **split.split}]
        return hash_of(facts)
