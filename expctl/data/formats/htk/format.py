"""Speech features in HTK's files, listed by a script, with labels from a master label file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError, MalformedData, Problem
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import DEFAULT_AXIS, Array, Stream
from expctl.data.batching.view import View
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.dataset import DataSet
from expctl.data.encoders.frame_context import ContextKeys
from expctl.data.format import Format
from expctl.data.formats.htk.files import LabelFile, Utterance, read_features, read_script
from expctl.data.formats.htk.frames import Frames
from expctl.data.keys import ClassKeys


class HtkKeys(ContextKeys, ClassKeys):
    """A stream of features or of labels."""


class Htk(Format[Options, HtkKeys]):
    stream_keys = HtkKeys
    gives = ()

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        return location.lower().endswith(".scp") if isinstance(location, str) else "scp" in location

    @property
    def _parts(self) -> Mapping[str, str]:
        return {"scp": self.location} if isinstance(self.location, str) else self.location

    @property
    def path(self) -> str:
        return self._parts["scp"]

    @property
    def _labelled(self) -> list[str]:
        return [name for name in self.names if self.streams[name].categorical]

    @property
    def _by_frame(self) -> bool:
        return not any(keys.axis for keys in self.streams.values())

    def location_problem(self) -> str | None:
        labels = [name for name, keys in self.streams.items() if keys.categorical]
        if "scp" not in self._parts or self._parts.keys() - {"scp", "mlf", *labels}:
            return "give {scp: ..., mlf: ...}"
        if self._labelled and "mlf" not in self._parts:
            return f"has no mlf for the labels {self._labelled[0]}; give {{scp: ..., mlf: ...}}"
        sharing = [name for name in labels if name not in self._parts]
        if len(sharing) > 1 and set(sharing) & set(self.names):
            first, second = sharing[:2]
            return f"{first} and {second} would both be read from mlf; add `{second}: <its file>`"
        return None

    def stream_problems(self, name: str, keys: HtkKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        if keys.categorical and keys.context:
            yield Problem("context", "only for features, not for labels")
        if not keys.categorical and keys.sparse:
            yield Problem("sparse", "features are dense; for labels set categorical: true")
        if not keys.categorical and not keys.axis and not self._by_frame:
            yield Problem("sequence", "features must be a sequence where another stream is one")

    def paths(self) -> dict[str, str]:
        return {
            key: path for key, path in super().paths().items() if key != "mlf" or self._labelled
        }

    @cached_property
    def _utterances(self) -> list[Utterance]:
        return read_script(self.path, self.encoding)

    def inputs(self) -> list[str]:
        return [*super().inputs(), *dict.fromkeys(u.path for u in self._utterances if u.path)]

    def recipe(self) -> Any:
        return [super().recipe(), self._by_frame, [self._by_number(n) for n in self._labelled]]

    def _by_number(self, name: str) -> bool:
        return self.streams[name].label_mapping_file is None

    def stored(self) -> dict[str, Stream]:
        streams = super().stored()
        if self._by_frame:
            return {name: replace(stream, axis=DEFAULT_AXIS) for name, stream in streams.items()}
        return streams

    def blocks(self, advance: Advance) -> Iterator[Block]:
        files = {n: self._parts.get(n, self._parts["mlf"]) for n in self._labelled}
        labels = {
            n: LabelFile(file, self._by_number(n), self.encoding) for n, file in files.items()
        }
        group: list[tuple[Utterance, dict[str, Array] | str]] = []
        size = dimension = 0
        for utterance in self._utterances:
            try:
                frames, period = read_features(utterance)
                dimension = dimension or frames.shape[1]
                if frames.shape[1] != dimension:
                    found = f"{utterance.path} has frames of {frames.shape[1]} values"
                    raise MalformedData(f"{found}, but the first had {dimension}")
                advance(frames.nbytes)
                size += frames.nbytes
                group.append((utterance, self._samples(utterance.key, frames, period, labels)))
            except ExpctlError as error:
                group.append((utterance, str(error)))
            if size >= BLOCK_BYTES:
                yield self._block(group, dimension)
                group, size = [], 0
        yield self._block(group, dimension or 1)

    def _samples(
        self, key: str, frames: Array, period: int, labels: Mapping[str, LabelFile]
    ) -> dict[str, Array]:
        samples = dict.fromkeys(self.names, frames)
        for name, file in labels.items():
            states, durations = file.segments(key, len(frames), period)
            codes = np.repeat(self.vocabularies[name].codes(states), durations)
            stepped = self._by_frame or self.streams[name].axis
            samples[name] = codes if stepped else np.unique(codes)
        return samples

    def _block(
        self, group: list[tuple[Utterance, dict[str, Array] | str]], dimension: int
    ) -> Block:
        block = Block(np.array([u.line for u, _ in group]), keys=[u.key for u, _ in group])
        for record, (_, found) in enumerate(group):
            if isinstance(found, str):
                block.fault(record, found)
        block.coded.update(self._labelled)
        for name in self.names:
            none = np.zeros(0, np.int32) if name in block.coded else np.zeros((0, dimension), "f4")
            parts = [none if isinstance(found, str) else found[name] for _, found in group]
            offsets = offsets_of(np.array([len(part) for part in parts]))
            block.columns[name] = Column(np.concatenate([none, *parts]), offsets)
        return block

    def default_encoder(self, name: str) -> str:
        return "classes" if name in self._labelled else "frame_context"

    def finish(self, view: View) -> DataSet:
        if not self._by_frame:
            return view
        lengths = view.lengths(self.names[0])
        assert lengths is not None
        offsets = offsets_of(lengths)
        return Frames(view.streams, {}, view.fingerprint, utterances=view, offsets=offsets)
