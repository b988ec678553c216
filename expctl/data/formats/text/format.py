"""Sentences as sequences of one-hot words: one to a line, or in CoNLL's columns with their tags."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, permutations
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from expctl.core.errors import ExpctlError, Problem
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import DEFAULT_AXIS, Shape, Stream
from expctl.data.blocks import Block
from expctl.data.columns import offsets_of
from expctl.data.encoders.samples import Samples
from expctl.data.encoders.words import Sentences, WordKeys
from expctl.data.format import Format
from expctl.data.formats.text.lines import Sentence, TokenLayout, plain_sentences, text_lines
from expctl.data.keys import StreamKeys
from expctl.data.parsing.parsed import Parsed

_SENTENCES_PER_BLOCK = 10_000
_VOCABULARY_KEYS = {"shape", "label_mapping_file", "min_count", "lowercase", "column"}

Word = Annotated[str, Field(pattern=r"^\S+$")]


class TextOptions(Options):
    sentence_marks: tuple[Word, Word] | None = None
    """text: the words that begin and end each sentence.

    Default: `</s>` for both if a stream has `next_of`, else none.
    """


class TextKeys(WordKeys):
    next_of: str | None = None
    """text: the word after each of that stream's, with its vocabulary."""
    column: int | None = None
    """text: the file has a token to a line, and the stream is this column: 0, 1, ... or -1."""
    lowercase: bool = False
    """text: read words in lower case."""


class Text(Format[TextOptions, TextKeys]):
    suffixes = (".conll", ".conllu")
    reader_keys = TextOptions
    stream_keys = TextKeys
    gives = ()

    @classmethod
    def declare(cls, keys: TextKeys) -> Stream:
        return Stream(keys.shape, sparse=True, axis=keys.axis or DEFAULT_AXIS)

    @property
    def _conll(self) -> bool:
        return self.claims(self.location) or any(
            s.column is not None for s in self.streams.values()
        )

    @property
    def _shifted(self) -> bool:
        return any(keys.next_of for keys in self.streams.values())

    @property
    def _marks(self) -> tuple[str, ...]:
        return self.options.sentence_marks or (("</s>", "</s>") if self._shifted else ())

    def _leader(self, name: str) -> str:
        """The stream whose keys say how to read this one's words."""
        followed = self.streams[name].next_of
        return followed if followed and followed in self.streams else name

    def stream_problems(self, name: str, keys: TextKeys) -> Iterator[Problem]:
        given = keys.model_dump(exclude_defaults=True)
        if keys.next_of:
            leader = self.streams.get(keys.next_of)
            if leader is None or leader.next_of or leader.categorical:
                yield Problem("next_of", "must name a stream of words")
                return
            for key in sorted(given.keys() & _VOCABULARY_KEYS):
                if getattr(keys, key) != getattr(leader, key):
                    yield Problem(key, f"give it to {keys.next_of}, whose vocabulary {name} shares")
        if keys.categorical and (keys.next_of or keys.column is None):
            yield Problem("categorical", "only for tags, which have a column")
        if "min_count" in given and (keys.categorical or keys.label_mapping_file):
            yield Problem("min_count", "only for a vocabulary that is learned")

    def side_files(self, name: str) -> dict[str, str]:
        return super().side_files(self._leader(name))

    def recipe(self) -> Any:
        leaders = [self.settings(self._leader(name)) for name in self.names]
        return [
            super().recipe(),
            leaders,
            self._marks,
            self._shifted,
            self._in_columns,
            self._layout.ud,
        ]

    @cached_property
    def _layout(self) -> TokenLayout:
        return TokenLayout.of(self.path, self.encoding)

    @property
    def _in_columns(self) -> bool:
        """Whether the config says so, or the file itself."""
        return self._conll or self._layout.ud

    def _column(self, name: str) -> int:
        column = self.streams[self._leader(name)].column
        return int(self._in_columns and self._layout.numbered) if column is None else column

    def _check_columns(self) -> None:
        """Refuse a stream that would be a copy of another by default, or the tokens' numbers."""
        own = {name: self.streams[name] for name in self.names if not self.streams[name].next_of}
        for name, other in permutations(own, 2):
            alike = own[name].lowercase == own[other].lowercase
            if own[name].column is None and alike and self._column(name) == self._column(other):
                raise ExpctlError(
                    f"reader.streams.{name} would get the same words of {self.path} as {other}; "
                    "give it a `column`, or make it `next_of` the other"
                )
        if self._in_columns and self._layout.numbered and 1 not in map(self._column, self.streams):
            for name, keys in own.items():
                if keys.column == 0 and not keys.categorical:
                    raise ExpctlError(
                        f"column 0 of {self.path} only numbers the tokens; "
                        f"for the words, set reader.streams.{name}.column to 1"
                    )

    def blocks(self, advance: Advance) -> Iterator[Block]:
        self._check_columns()
        lines = text_lines(self.path, advance, self.encoding)
        columns = [self._column(name) for name in self.names]
        sentences = (
            self._layout.read(lines, columns) if self._in_columns else plain_sentences(lines)
        )
        while group := list(islice(sentences, _SENTENCES_PER_BLOCK)):
            block = Block(np.array([sentence.line for sentence in group]))
            block.faults = {n: s.fault for n, s in enumerate(group) if s.fault}
            for name in self.names:
                self._add(block, name, group)
            yield block

    def _add(self, block: Block, name: str, group: list[Sentence]) -> None:
        keys, column = self.streams[self._leader(name)], self._column(name)
        sentences = [sentence.columns[column] for sentence in group]
        if keys.lowercase:
            sentences = [[word.lower() for word in words] for words in sentences]
        if self._marks:
            begin, end = self._marks
            steps = (
                slice(1, None)
                if self.streams[name].next_of
                else slice(-1 if self._shifted else None)
            )
            sentences = [_marked(words, begin, end, self._in_columns)[steps] for words in sentences]
        words, vocabulary = chain.from_iterable(sentences), self.vocabularies[name]
        if keys.categorical:
            codes = vocabulary.codes(words)
        else:
            codes = np.fromiter(map(vocabulary.__getitem__, words), np.int32)
        block.add_codes(name, codes, offsets_of(np.array([len(words) for words in sentences])))

    def shape(self, name: str) -> Shape | None:
        return self.streams[self._leader(name)].shape or super().shape(name)

    def default_encoder(self, name: str) -> str:
        return "classes" if self.streams[name].categorical else "words"

    def encoder_keys(self, name: str) -> StreamKeys:
        return super().encoder_keys(self._leader(name))

    def samples(self, name: str, parsed: Parsed) -> Samples:
        return Sentences(**vars(super().samples(name, parsed)), marks=self._marks)


def _marked(words: list[str], begin: str, end: str, always: bool) -> list[str]:
    """Columns are `always` marked, so that they keep one length."""
    if always or words[0] != begin:
        words = [begin, *words]
    return [*words, end] if always or len(words) == 1 or words[-1] != end else words
