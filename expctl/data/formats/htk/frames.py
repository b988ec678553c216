"""The frames of utterances as records of their own."""

from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.data.batching.view import View
from expctl.data.columns import Batch, Column, owners
from expctl.data.dataset import DataSet, Variation
from expctl.data.encoders.frame_context import FrameContext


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

    def numbers(self, records: Array) -> Array:
        return self.utterances.numbers(owners(self.offsets, records))

    def keys(self, records: Array) -> list[str]:
        return self.utterances.keys(owners(self.offsets, records))

    def identity(self) -> str:
        return f"frames of {self.utterances.identity()}"

    def groups(self) -> Array | None:
        """The frames of an utterance stay together."""
        groups = self.utterances.groups()
        own = np.arange(len(self.utterances)) if groups is None else groups
        return np.repeat(own, np.diff(self.offsets))

    def take(self, records: Array, variation: Variation | None = None) -> Batch:
        self.utterances.watch()
        owner = owners(self.offsets, records)
        numbers, steps = self.utterances.numbers(owner), records - self.offsets[owner]
        batch = {}
        for name, column in self.utterances.columns.items():
            assert column.offsets is not None
            rows, encoder = column.offsets[numbers] + steps, self.utterances.encoders[name]
            if isinstance(encoder, FrameContext):
                batch[name] = Column(encoder.around(column, numbers, rows))
            else:
                labels = self.utterances.samples[name].holding(Column(column.dense()[rows]))
                batch[name] = encoder.encode(labels, variation)
        return batch
