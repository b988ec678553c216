"""The encoder of a stream that has a `tokenizer`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.encoders.tokens import bpe, pretrained
from expctl.data.encoders.tokens.base import Tokenizer
from expctl.data.encoders.tokens.keys import LEARNED, TokenKeys
from expctl.data.encoders.tokens.learned import Listed, Merged, splitter
from expctl.data.encoders.words import UNKNOWN, Sentences, by_falling_count
from expctl.data.labels import NO_LABEL, read_labels
from expctl.data.parsing.parsed import Collector, Notes, Sink

DEFAULT_SUBWORDS = 8000
_PRETRAINED = "pretrained"
_DEFAULT_MARK = "</s>"


def tokenizer_of(stream: Stream) -> Tokenizer | None:
    """The tokenizer of a model's stream, if it has one. It needs nothing but the model."""
    known, labels = stream.encoding, stream.labels or ()
    if (kind := known.get("tokenizer")) is None:
        return None
    if kind == _PRETRAINED:
        return pretrained.compiled(known["definition"])
    split = splitter(kind, known["lowercase"], known["run"])
    if kind == "bpe":
        return Merged(labels, split, known["merges"])
    return Listed(labels, split, " " * (kind == "word"))


def pretrained_stream(
    stream: Stream, definition: str, max_length: int | None, shift: str | None, end: int | None
) -> Stream:
    """The stream of an imported model, with its tokenizer.json.

    A language model's streams have a `shift`, and `end` is its last token. Its texts get an
    opening mark only where the tokenizer itself adds one.
    """
    tokenizer, size = pretrained.compiled(definition), prod(stream.shape or ())
    if len(labels := tokenizer.labels()) > size:
        raise ExpctlError(f"the tokenizer has {len(labels)} tokens, but the model only {size}")
    named = _named(labels, size)
    known: dict[str, Any] = {"marks": [], "shift": shift, "run": False, "max_length": max_length}
    known |= {"tokenizer": _PRETRAINED, "definition": definition}
    if shift and end is None:
        known["marks"] = tokenizer.usual_marks()
    elif end is not None and (opening := tokenizer.added()[0]):
        known["marks"] = [named[opening[0]], named[end]]
    elif end is not None:
        known["end"] = end
    return replace(stream, labels=named, encoding=known)


def _named(labels: Sequence[str | None], size: int) -> tuple[str, ...]:
    padded = enumerate([*labels, *[None] * (size - len(labels))])
    return tuple(f"<unused {at}>" if label is None else label for at, label in padded)


class Tokens(Encoder[TokenKeys, Samples]):
    """Makes each text a sequence of one-hot tokens. The stream stores the whole tokenizer."""

    stream_keys = TokenKeys
    chosen_by = "tokenizer"
    takes = "text"
    makes_steps = True

    @classmethod
    def declare(cls, keys: TokenKeys) -> Stream:
        stream = super().declare(keys)
        return (
            replace(stream, shape=(1,), sparse=False)
            if keys.word_starts
            else replace(stream, sparse=True)
        )

    @classmethod
    def side_files(cls, keys: TokenKeys) -> dict[str, str]:
        path = pretrained.local_file(keys.tokenizer)
        return {"tokenizer": path} if path else {}

    @property
    def is_fitted(self) -> bool:
        return "tokenizer" in self.stream.encoding

    def fit(self, train: TrainingData[Samples]) -> Stream:
        known: dict[str, Any] = {"marks": [], "shift": None, "run": False, **self.stream.encoding}
        known["max_length"] = self.keys.max_length
        needs_marks = known["shift"] and not (known["marks"] or known["run"])
        labels: Sequence[str | None]
        if self.keys.tokenizer in LEARNED:
            known["marks"] = [_DEFAULT_MARK] * 2 if needs_marks else known["marks"]
            known |= {"tokenizer": self.keys.tokenizer, "lowercase": self.keys.lowercase}
            labels, known["merges"] = self._learn(train, known["marks"], known["run"])
        else:
            definition = pretrained.definition_of(self.keys.tokenizer)
            known |= {"tokenizer": _PRETRAINED, "definition": definition}
            if self.keys.word_starts:
                return replace(self.stream, encoding=known)
            labels = (tokenizer := pretrained.compiled(definition)).labels()
            known["marks"] = tokenizer.usual_marks() if needs_marks else known["marks"]
        if (needs_marks and not known["marks"]) or set(known["marks"]).difference(labels):
            raise ExpctlError(
                f"the vocabulary of {self.name} lacks the marks that begin and end a sentence "
                f"({', '.join(known['marks']) or _DEFAULT_MARK}); name two of its tokens in "
                "reader.sentence_marks"
            )
        shape = self.stream.shape or (len(labels),)
        if len(labels) > prod(shape):
            self.check_size(len(labels), "tokens", self.keys.label_mapping_file or "its tokenizer")
        return replace(self.stream, shape=shape, labels=_named(labels, prod(shape)), encoding=known)

    def _learn(
        self, train: TrainingData[Samples], marks: list[str], run: bool
    ) -> tuple[Sequence[str], list[list[int]]]:
        """The vocabulary, and its merges."""
        keys, most = self.keys, prod(self.stream.shape) if self.stream.shape else None
        if keys.label_mapping_file:
            return read_labels(keys.label_mapping_file, self.text_encoding), []

        def learn(sink: Sink) -> Notes:
            split, counts = splitter(keys.tokenizer, keys.lowercase, run), Counter[str]()
            for texts in chain.from_iterable(map(_batches, train.pieces())):
                counts.update(chain.from_iterable(map(split, texts)))
            vocabulary, merges = self._vocabulary(counts, marks, most)
            sink.append("merges", np.array(merges, np.int32).reshape(-1, 3))
            return Notes(vocabularies={"tokens": vocabulary})

        recipe = ["vocabulary", keys.tokenizer, keys.lowercase, keys.min_count, most, marks, run]
        learned = train.derived(recipe, learn)
        return learned.notes.vocabularies["tokens"], learned.arrays["merges"].tolist()

    def _vocabulary(
        self, counts: Counter[str], marks: list[str], most: int | None
    ) -> tuple[list[str], list[tuple[int, int, int]]]:
        least = self.keys.min_count
        if self.keys.tokenizer != "bpe":
            return by_falling_count(counts, marks, least)[:most], []
        characters = Counter[str]()
        for piece, count in counts.items():
            for character in piece:
                characters[character] += count
        alphabet = by_falling_count(characters, marks, least)[:most]
        return bpe.learn(counts, alphabet, most or DEFAULT_SUBWORDS, max(2, least))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = tokenizer_of(self.stream)
        assert tokenizer is not None
        return tokenizer

    @property
    def _most(self) -> int | None:
        most: int | None = self.keys.max_length or self.stream.encoding["max_length"]
        return most

    def prepare(self, samples: Samples) -> Samples:
        most, in_cells, starts = self._most, _in_cells(samples), self.keys.word_starts
        if starts and not in_cells:
            raise ExpctlError(f"reader.streams.{self.name}.word_starts needs a column of words")

        def tokenize(sink: Sink) -> Notes:
            collector = Collector(sink)
            for texts in _batches(samples):
                records = self._of_words(texts) if in_cells else self._records(texts, most)
                offsets = offsets_of(np.array([len(numbers) for numbers in records]))
                numbers = np.fromiter(chain.from_iterable(records), np.int32, offsets[-1])
                collector.add(Block(np.zeros(len(texts)), {"tokens": Column(numbers, offsets)}))
            return collector.notes

        recipe = ["tokens", self.stream.labels, dict(self.stream.encoding), most, in_cells, starts]
        return replace(samples, column=samples.derived(recipe, tokenize).column("tokens"))

    def _of_words(self, texts: list[str]) -> list[list[int]]:
        """None is cut, since its last words would lose their subwords."""
        tokenizer = pretrained.compiled(self.stream.encoding["definition"])
        pairs = tokenizer.encode_words([text.split("\t") for text in texts])
        return [starts if self.keys.word_starts else numbers for numbers, starts in pairs]

    def _records(self, texts: list[str], most: int | None) -> list[list[int]]:
        known, tokenizer = self.stream.encoding, self._tokenizer
        if known["run"]:
            return tokenizer.encode(texts)
        if not known["marks"] and known["shift"] == "after":
            if "end" not in known:
                raise ExpctlError(f"the model has no token that ends a text, as {self.name} needs")
            return [[*numbers[1:], known["end"]][:most] for numbers in tokenizer.encode(texts)]
        if not known["marks"]:
            blank = NO_LABEL if tokenizer.blank is None else tokenizer.blank
            return [numbers or [blank] for numbers in tokenizer.encode_sentences(texts, most)]
        begin, end = map((self.stream.labels or ()).index, known["marks"])
        steps = {"before": slice(-1), "after": slice(1, None), None: slice(None)}[known["shift"]]
        return [_marked(numbers, begin, end)[steps][:most] for numbers in tokenizer.encode(texts)]

    def encode(self, samples: Samples, variation: Variation | None) -> Column:
        numbers: Array = samples.column.dense()
        if self.keys.word_starts:
            return Column(numbers.astype(self.real)[:, None], samples.column.offsets)
        hot = replace(SparseRows.one_hot(numbers, prod(self.shape)), sample_shape=self.shape)
        return Column(hot, samples.column.offsets)

    def width(self, samples: Samples) -> int | None:
        return None if self.keys.word_starts else 1

    def faults(self, samples: Samples) -> Iterator[tuple[int, str]]:
        if _in_cells(samples) and (most := self._most):
            lengths = np.diff(np.asarray(samples.column.offsets))
            for record in np.flatnonzero(lengths > most).tolist():
                yield record, f"{self.name} has {lengths[record]} subwords; max_length is {most}"
        if self._tokenizer.blank is None:
            message = f"{self.name} is empty or has a token that its vocabulary lacks"
            for record, _ in samples.where(lambda numbers: numbers == NO_LABEL):
                yield record, f"{message}, and that has no {UNKNOWN} to stand for it"


def _in_cells(samples: Samples) -> bool:
    return isinstance(samples, Sentences) and samples.in_cells


def _batches(samples: Samples) -> Iterator[list[str]]:
    """The texts of all records, a bounded amount at a time."""
    batch, size = [], 0
    for code in samples.column.dense():
        batch.append(samples.texts.by_code[code])
        if (size := size + len(batch[-1]) + 16) > BLOCK_BYTES // 4:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _marked(numbers: list[int], begin: int, end: int) -> list[int]:
    """A sentence gets the marks that it lacks."""
    numbers = numbers if numbers[:1] == [begin] else [begin, *numbers]
    return numbers if len(numbers) > 1 and numbers[-1] == end else [*numbers, end]
