"""The frames of a sequence, each joined with its neighbours."""

from dataclasses import replace
from math import prod
from typing import Annotated

import numpy as np
from pydantic import Field

from expctl.core.streams import Array, Stream
from expctl.data.columns import Column
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.keys import StreamKeys

Reach = Annotated[int, Field(ge=0, le=10_000)]


class ContextKeys(StreamKeys):
    context: tuple[Reach, Reach] | None = None
    """htk: `[left, right]`, frames joined to each. Default: as many each side as fit `shape`."""


class FrameContext(Encoder[ContextKeys, Samples]):
    """Joins each frame with those around it, oldest first. The edge frames repeat."""

    stream_keys = ContextKeys

    def fit(self, train: TrainingData[Samples]) -> Stream:
        if self.stream.shape is not None:
            return self.stream
        frames = 1 + sum(self.keys.context or ())
        return replace(self.stream, shape=(frames * prod(train.layout.sample_shape),))

    @property
    def is_fitted(self) -> bool:
        return self.stream.shape is not None

    def prepare(self, samples: Samples) -> Samples:
        (dimension,) = samples.sample_shape
        frames = len(self._window(dimension))
        what = f"values: {frames} frames of {dimension}"
        self.check_size(frames * dimension, what, samples.origin)
        return samples

    def encode(self, samples: Samples, variation: Variation | None) -> Column:
        column = samples.column
        assert column.offsets is not None
        records = np.repeat(np.arange(len(column)), np.diff(column.offsets))
        return Column(self.around(column, records, np.arange(len(records))), column.offsets)

    def around(self, column: Column, records: Array, rows: Array) -> Array:
        """These rows of the column, which lie in these records, with their neighbours."""
        assert column.offsets is not None
        first, last = column.offsets[records, None], column.offsets[records + 1, None] - 1
        places = np.clip(rows[:, None] + self._window(column.rows.shape[1]), first, last)
        frames: Array = np.take(column.dense(), places, axis=0)
        return frames.reshape(len(rows), *self.shape)

    def _window(self, dimension: int) -> Array:
        fitting = prod(self.shape) // dimension // 2
        left, right = self.keys.context or (fitting, fitting)
        return np.arange(-left, right + 1)
