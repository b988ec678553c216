"""What an encoder is: its keys, what it learns from `train`, and how it turns samples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import ClassVar, Generic, Literal, TypeVar

from expctl.core.errors import ExpctlError
from expctl.core.streams import DEFAULT_AXIS, Role, Shape, Stream
from expctl.data.columns import Column
from expctl.data.dataset import Variation
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.keys import StreamKeys

K = TypeVar("K", bound=StreamKeys)
T = TypeVar("T", bound=Samples)

SampleKind = Literal["numbers", "text"]


@dataclass
class Encoder(ABC, Generic[K, T]):
    """Encodes one stream. A simple encoder defines only `fit` and `encode`.

    All that it learns is in the `Stream` that `fit` gives, which the model stores. An encoder
    made from that stream encodes any later samples alike, with no training data.
    """

    stream_keys: ClassVar[type[StreamKeys]] = StreamKeys
    """The keys of its streams."""
    chosen_by: ClassVar[str | None] = None
    """The stream key that asks for this encoder. None: only a format picks it."""
    takes: ClassVar[SampleKind] = "numbers"
    """What a format must parse for a stream that asks for it."""
    makes_steps: ClassVar[bool] = False
    """Whether it makes a sequence of each record's one sample, as a tokenizer does."""

    name: str
    keys: K
    stream: Stream
    """The stream as `fit` gave it; before that, as far as the config and the header tell."""
    role: Role | None = None
    """What the network does with the stream, if that is known."""
    real: str = "float32"
    """The widest floating type to give."""
    text_encoding: str = "utf-8"
    """The encoding of the text files that the keys name."""

    @classmethod
    def declare(cls, keys: K) -> Stream:
        """The stream as far as its keys tell."""
        axis = keys.axis or (DEFAULT_AXIS if cls.makes_steps else None)
        return Stream(keys.shape, keys.sparse, axis)

    @classmethod
    def side_files(cls, keys: K) -> dict[str, str]:
        """The files that `fit` reads, by their keys, beside those of keys that end in `_file`."""
        return {}

    @abstractmethod
    def fit(self, train: TrainingData[T]) -> Stream:
        """`self.stream` with its shape, and with what is learned as `labels` and `encoding`."""

    @property
    def is_fitted(self) -> bool:
        """Whether the stream has what `fit` learns. That of an imported model does not."""
        return self.stream.shape is not None and bool(self.stream.read_as)

    def prepare(self, samples: T) -> T:
        """All records of a data set, ready for `encode` and with their final numbers of steps.

        Raises an `ExpctlError` if they cannot fit the stream.
        """
        return samples

    @abstractmethod
    def encode(self, samples: T, variation: Variation | None) -> Column:
        """Some prepared records as the network takes them. Called from any thread."""

    def to_onnx(self, inputs: RawInputs) -> str | None:
        """The encoded stream as an ONNX tensor made of raw inputs. None: ONNX cannot do that."""
        return None

    @property
    def input_name(self) -> str:
        """What an exported model calls the stream's one raw input: its column, if it has one."""
        name: str = self.stream.encoding.get("columns", [self.name])[0]
        return name

    def width(self, samples: T) -> int | None:
        """The most entries in one encoded sample, if `encode` gives sparse rows."""
        return prod(self.shape) if self.stream.sparse else None

    def faults(self, samples: T) -> Iterator[tuple[int, str]]:
        """The prepared records that do not fit what was learned, in order, and why."""
        return iter(())

    def warnings(self, samples: T) -> Iterator[tuple[int, str]]:
        """The prepared records that are worth a word, and that word."""
        return iter(())

    @property
    def shape(self) -> Shape:
        """The shape of one encoded sample, once the encoder is fitted."""
        assert self.stream.shape is not None
        return self.stream.shape

    def check_size(self, found: int, what: str, origin: str) -> None:
        """Refuse samples of another size than the stream's shape, if it has one."""
        if (shape := self.stream.shape) is not None and found != prod(shape):
            raise ExpctlError(
                f"reader.streams.{self.name} has shape {list(shape)}, "
                f"but {origin} gives it {found} {what}"
            )
