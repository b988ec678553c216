"""The data sets of one `reader` section: what they hold, and their records."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from math import prod
from pathlib import Path

import numpy as np

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.lineage import TrainedOn
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array, Role, Stream
from expctl.core.timing import spending
from expctl.data.batching.view import View
from expctl.data.data_file import DataFile
from expctl.data.dataset import DataSet
from expctl.data.declarations import AnyFormat, Declarations
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.format import MissingStream
from expctl.data.options import ReaderOptions
from expctl.data.parsing.contents import Stamp, Watch, content_hash, hash_of
from expctl.data.splits import leaks
from expctl.data.splits.holdout import Holdout
from expctl.data.splits.marks import sample_marks, share_found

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
                [encoders[name].faults(samples[name]) for name in streams],
                [encoders[name].warnings(samples[name]) for name in streams],
            )
            records = self._part(data_set, reading, sound)
            view = View(
                streams,
                {name: samples[name].column for name in streams},
                self._fingerprint(data_set, reading),
                parsed.keys,
                records=records,
                encoders=encoders,
                samples=samples,
                watch=watch,
                file_cells=file.cells,
                file_rows=parsed.table_rows,
            )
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
        if self._is_part(data_set):
            holdout = self._holdout(reading)
            training = replace(training, holdout=holdout.fractions, split={"seed": holdout.seed})
        if data is None:
            return training
        marked = self._marked(streams)
        count, marks = reading.parsed.notes.records, sample_marks(data, marked)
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
        if data_set == "train" or not self._is_part(data_set) or not self._trained_on:
            return
        reading = self._read(self._file(data_set, names, streams))

        def recognised(training: TrainedOn) -> float:
            whole = copy(self)
            whole.reader = self.reader.model_copy(update={"holdout": {}})
            renamed = not streams.keys() >= set(training.streams)
            marked = self._marked(streams) if renamed else training.streams
            try:
                data = whole.open("train", {name: streams[name] for name in marked})
            except ExpctlError:
                return 0  # Its inputs are not even of the same kind.
            return share_found(training.marks, data, marked)

        content = self._split_content(reading)
        file = leaks.SplitFile(
            reading.file.path, content, lambda: reading.parsed.notes.records, recognised
        )
        holdout = self._holdout(reading)
        for training in self._trained_on:
            leaks.refuse_seen(training, file, holdout, data_set, self.reader.split)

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
        origin = self._origin(data_set)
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
            return reading, self._part(origin, reading, reading.sound_records())

        def read(name: str) -> tuple[Samples, Array | None]:
            reading, training = split()
            return file.samples(name, reading.parsed), training

        streams = {}
        for name in names:
            outline = file.outline(name)
            fitted = file.encoder(name, outline).fit(TrainingData(file.path, partial(read, name)))
            streams[name] = replace(fitted, encoding={**outline.encoding, **fitted.encoding})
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

    def _is_part(self, data_set: str) -> bool:
        return bool(self.reader.holdout) and self._origin(data_set) == "train"

    def _split_content(self, reading: DataFile) -> str:
        """The hash of `train` as the model's training had it, if a command leaves a file unread."""
        trained = {training.content for training in self._trained_on}
        if trained and reading.content not in trained:
            with suppress(ExpctlError, OSError):
                whole = self.content("train", self._roles.keys() & self.reader.streams.keys())
                return whole if whole in trained else reading.content
        return reading.content

    def _holdout(self, reading: DataFile) -> Holdout:
        content = self._split_content(reading)
        return leaks.own_split(self.reader.holdout, self.reader.split, content, self._trained_on)

    def _part(self, data_set: str, reading: DataFile, sound: Array | None) -> Array | None:
        """Those of a file's sound records that belong to a data set."""
        if not self._is_part(data_set):
            return sound
        count = reading.parsed.notes.records
        records = self._holdout(reading).part(data_set, count)
        if sound is not None:
            records = np.intersect1d(records, sound, assume_unique=True)
        if not len(records):
            raise ExpctlError(
                f"reader.holdout leaves {data_set} none of the {count} records "
                f"of {reading.file.path}"
            )
        return records

    def _fingerprint(self, data_set: str, reading: DataFile) -> str:
        """Of what the user gave, and not of what this version's parsers make of it."""
        file = reading.file
        keys = file.options.model_dump(mode="json", exclude_defaults=True)
        facts: list[object] = [reading.content, keys, self.reader.encoding]
        for name in file.names:
            sides = list(file.side_files(name).values())
            facts += [name, file.settings(name), sides and content_hash(sides, Stamp.of(sides))]
        if self._is_part(data_set):
            facts += [data_set, vars(self._holdout(reading))]
        return hash_of(facts)
