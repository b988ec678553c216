"""Words as one-hot samples of a vocabulary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from pydantic import PositiveInt

from expctl.core.streams import Array
from expctl.data.encoders.classes import Classes, exact_places
from expctl.data.encoders.samples import Samples, Texts, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.keys import ClassKeys
from expctl.data.labels import NO_LABEL

UNKNOWN = "<unk>"


class WordKeys(ClassKeys):
    min_count: PositiveInt = 1
    """text, tokenizer: rarer words are `<unk>`."""
    lowercase: bool = False
    """text, tokenizer: read words in lower case."""
    next_of: str | None = None
    """text, tokenizer: the token after each of that stream's, with its vocabulary."""


def by_falling_count(counts: Mapping[str, int], marks: Sequence[str], least: int) -> list[str]:
    """`<unk>`, the marks, and then the words that occur so often."""
    common = [word for word, count in counts.items() if count >= least]
    common.sort(key=lambda word: (-counts[word], word))
    return list(dict.fromkeys([UNKNOWN, *marks, *common]))


@dataclass(frozen=True, kw_only=True)
class Sentences(Samples):
    """A sequence of words for each record."""

    marks: tuple[str, ...] = ()
    """The words that begin and end a sentence, which every vocabulary has."""
    in_cells: bool = False
    """Whether a sentence that is one text has its words from a column, with tabs between them."""


class Words(Classes[WordKeys, Sentences]):
    """The vocabulary is `<unk>`, the marks, and the words of `train` by falling count."""

    stream_keys = WordKeys

    def learn_labels(self, train: TrainingData[Sentences]) -> tuple[str, ...]:
        words = tuple(by_falling_count(train.counts(), train.layout.marks, self.keys.min_count))
        return words[: prod(self.stream.shape)] if self.stream.shape else words

    @property
    def takes_unseen(self) -> bool:
        return False

    def places(self, texts: Texts) -> Array:
        places = exact_places(texts.by_code, self.labels)
        if UNKNOWN in self.labels:
            places[places == NO_LABEL] = self.labels.index(UNKNOWN)
        return places

    def to_onnx(self, inputs: RawInputs) -> str | None:
        known = {word: place for place, word in enumerate(self.labels)}
        places = inputs.places(inputs.text(self.name), known, known.get(UNKNOWN, NO_LABEL))
        inputs.refuse(inputs("Equal", places, NO_LABEL))
        return inputs.shaped(inputs.one_hot(places, prod(self.shape)), self.shape)
