"""Numbers that the network takes as they are."""

from dataclasses import replace
from math import prod

from expctl.core.streams import Stream
from expctl.data.columns import Column, SparseRows
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.keys import StreamKeys


class PlainNumbers(Encoder[StreamKeys, Samples]):
    """Gives numbers their stream's shape."""

    def fit(self, train: TrainingData[Samples]) -> Stream:
        return replace(self.stream, shape=self.stream.shape or train.layout.sample_shape or (1,))

    @property
    def is_fitted(self) -> bool:
        return self.stream.shape is not None

    def prepare(self, samples: Samples) -> Samples:
        self.check_size(prod(samples.sample_shape), "values a sample", samples.origin)
        return samples

    def encode(self, samples: Samples, variation: Variation | None) -> Column:
        return shaped(samples.column, self.stream)

    def to_onnx(self, inputs: RawInputs) -> str | None:
        values = inputs.numbers(self.input_name, self.shape)
        inputs.refuse(inputs("Or", inputs("IsNaN", values), inputs("IsInf", values)))
        return values

    def width(self, samples: Samples) -> int | None:
        return samples.widest if self.stream.sparse else None


def shaped(column: Column, stream: Stream) -> Column:
    """The samples in the stream's shape. They stay sparse only if the stream is."""
    assert stream.shape is not None
    rows = column.rows
    if not isinstance(rows, SparseRows):
        return Column(rows.reshape(len(rows), *stream.shape), column.offsets)
    rows = replace(rows, sample_shape=stream.shape)
    return Column(rows if stream.sparse else rows.dense(), column.offsets)
