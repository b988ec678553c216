"""Frames with their neighbours, and frames as records of their own."""

from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array, Stream
from expctl.data.batching.view import View
from expctl.data.columns import Batch, Column, owners
from expctl.data.dataset import DataSet, Variation
from expctl.data.decoders import Decoder
from expctl.data.parsing.parsed import Parsed


class Context(Decoder):
    """Joins each frame with those around it, oldest first. The edge frames repeat."""

    def __init__(self, name: str, stream: Stream, parsed: Parsed, left: int, right: int) -> None:
        super().__init__(name, stream, parsed)
        self._window = np.arange(-left, right + 1)

    def __call__(self, column: Column, variation: Variation | None) -> Column:
        assert column.offsets is not None
        records = np.repeat(np.arange(len(column)), np.diff(column.offsets))
        return Column(self.around(column, records, np.arange(len(records))), column.offsets)

    def around(self, column: Column, records: Array, rows: Array) -> Array:
        assert column.offsets is not None
        first, last = column.offsets[records, None], column.offsets[records + 1, None] - 1
        frames = np.take(column.dense(), np.clip(rows[:, None] + self._window, first, last), axis=0)
        return frames.reshape(len(rows), *self.shape)


@dataclass(frozen=True, kw_only=True)
class Frames(DataSet):
    utterances: View
    offsets: Array
    """The record at which each utterance starts."""

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def lengths(self, stream: str) -> Array | None:
        return None

    def width(self, stream: str) -> int | None:
        return self.utterances.width(stream)

    def keys(self, records: Array) -> list[str]:
        return self.utterances.keys(owners(self.offsets, records))

    def take(self, records: Array, variation: Variation | None = None) -> Batch:
        self.utterances.watch()
        owner = owners(self.offsets, records)
        numbers, steps = self.utterances.numbers(owner), records - self.offsets[owner]
        batch = {}
        for name, column in self.utterances.columns.items():
            assert column.offsets is not None
            rows, decoder = column.offsets[numbers] + steps, self.utterances.decoders[name]
            if isinstance(decoder, Context):
                batch[name] = Column(decoder.around(column, numbers, rows))
            else:
                batch[name] = decoder(Column(column.dense()[rows]), variation)
        return batch
