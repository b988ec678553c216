"""The encoder of a stream of sound."""

from collections import Counter
from dataclasses import dataclass, replace
from math import prod
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.numbers import shaped
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.encoders.sound import signal
from expctl.data.keys import StreamKeys
from expctl.data.parsing.parsed import Collector, Notes, Sink
from expctl.data.parsing.threads import in_threads

RATES = range(1000, 384_001)
"""In samples a second."""

_BANDS = 40
_USUAL_SIZE = {"waveform": 1, "log_mel": _BANDS, "mfcc": 13}


class SoundKeys(StreamKeys):
    features: Literal["waveform", "log_mel", "mfcc"] | None = None
    """audio: what a step is. Default `log_mel`; `shape` counts its 40 bands, or mfcc's 13."""
    sample_rate: Annotated[int, Field(ge=RATES[0], le=RATES[-1])] | None = None
    """audio: sound is resampled to so many samples a second. Default: the commonest in training."""
    max_length: PositiveInt | None = None
    """tokenizer, audio: a record is cut after so many steps."""


@dataclass(frozen=True, kw_only=True)
class Recordings(Samples):
    """`column` has each record's number and rate, until its features take their place."""

    waveforms: Column
    """Of all records of the file, in one channel and from -1 to 1."""


class Sound(Encoder[SoundKeys, Recordings]):
    """Brings sound to one sample rate, which it learns, and computes its features."""

    stream_keys = SoundKeys

    @property
    def is_fitted(self) -> bool:
        return "sample_rate" in self.stream.encoding

    def fit(self, train: TrainingData[Recordings]) -> Stream:
        features, rate = self.keys.features or "log_mel", self.keys.sample_rate
        if rate is None:
            rates = Counter(r for p in train.pieces() for r in p.column.dense()[:, 1].tolist())
            rate = max(sorted(rates), key=rates.__getitem__)
        shape = self.stream.shape or (_USUAL_SIZE[features],)
        if features == "waveform":
            self.check_size(1, "value a step", "a waveform")
        elif prod(shape) > rate * signal.FRAME or not _all_hear(rate, _bands(features, shape)):
            raise ExpctlError(
                f"reader.streams.{self.name} has more bands than {rate} samples a second can "
                "fill; give it a smaller shape or a higher sample_rate"
            )
        encoding = {"features": features, "sample_rate": rate, "max_length": self.keys.max_length}
        return replace(self.stream, shape=shape, encoding=encoding)

    def prepare(self, samples: Recordings) -> Recordings:
        known = self.stream.encoding
        for key in ("features", "sample_rate"):
            if getattr(self.keys, key) not in (None, known[key]):
                raise ExpctlError(f"reader.streams.{self.name}.{key} was {known[key]} in training")
        most, waveforms = self.keys.max_length or known["max_length"], samples.waveforms
        assert waveforms.offsets is not None
        starts = np.unique(waveforms.offsets[:-1] // BLOCK_BYTES, return_index=True)[1]

        def of_some(records: Array) -> Block:
            steps = [
                self._features(waveforms.take(np.array([record])).dense(), rate)[:most]
                for record, rate in records.tolist()
            ]
            offsets = offsets_of(np.array([len(each) for each in steps]))
            return Block(records[:, 0], {"steps": Column(np.concatenate(steps), offsets)})

        def compute(sink: Sink) -> Notes:
            collector = Collector(sink)
            for block in in_threads(of_some, np.split(samples.column.dense(), starts[1:])):
                collector.add(block)
            return collector.notes

        recipe = ["sound", dict(known), self.shape, most, self.real]
        return replace(samples, column=samples.derived(recipe, compute).column("steps"))

    def _features(self, waveform: Array, own_rate: int) -> Array:
        features, rate = self.stream.encoding["features"], self.stream.encoding["sample_rate"]
        steps = signal.resampled(waveform, own_rate, rate)
        if features != "waveform":
            steps = signal.log_mel(steps, rate, _bands(features, self.shape))
        if features == "mfcc":
            steps = signal.cepstra(steps, prod(self.shape))
        return steps.reshape(len(steps), -1).astype(self.real)

    def encode(self, samples: Recordings, variation: Variation | None) -> Column:
        return shaped(samples.column, self.stream)


def _bands(features: str, shape: tuple[int, ...]) -> int:
    return prod(shape) if features == "log_mel" else max(_BANDS, prod(shape))


def _all_hear(rate: int, bands: int) -> bool:
    """Whether every band has a frequency of the spectrum within it."""
    return bool(signal.mel_filters(rate, bands).any(axis=0).all())
