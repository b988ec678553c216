"""Sentences as sequences of one-hot words: one to a line, or in CoNLL's columns with their tags."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, permutations
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from expctl.core.errors import ExpctlError, Problem
from expctl.core.progress import Advance
from expctl.core.streams import DEFAULT_AXIS, Shape, Stream
from expctl.data.batching.view import View
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.encoders.samples import Samples
from expctl.data.encoders.tokens.keys import LEARNED, MarkOptions, TokenKeys, framing
from expctl.data.encoders.words import Sentences, WordKeys
from expctl.data.format import Format
from expctl.data.formats.text.lines import Sentence, TokenLayout, plain_sentences, text_lines
from expctl.data.formats.text.runs import in_blocks, passages
from expctl.data.keys import StreamKeys
from expctl.data.parsing.parsed import Parsed

_SENTENCES_PER_BLOCK = 10_000
_VOCABULARY_KEYS = {"shape", "label_mapping_file", "min_count", "lowercase", "column"}


class TextKeys(WordKeys):
    column: int | None = None
    """text: the file has a token to a line, and the stream is this column: 0, 1, ... or -1."""
    block: Annotated[int, Field(ge=1, le=1 << 24)] | None = None
    """text: the file is one run of tokens, line ends included, cut into records of so many."""


class Text(Format[MarkOptions, TextKeys]):
    suffixes = (".conll", ".conllu")
    reader_keys = MarkOptions
    stream_keys = TextKeys
    gives = ("text",)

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

    @cached_property
    def _run(self) -> tuple[str, int] | None:
        """The tokenizer and the `block` of a file that is one run of tokens."""
        for name, chosen in self.chosen.items():
            if isinstance(chosen.keys, TokenKeys) and (block := self.streams[name].block):
                return chosen.keys.tokenizer, block
        return None

    def _leader(self, name: str) -> str:
        """The stream whose keys say how to read this one's words."""
        followed = self.streams[name].next_of
        return followed if followed and followed in self.streams else name

    def reader_problems(self) -> Iterator[Problem]:
        if self._run and self.options.sentence_marks:
            yield Problem("sentence_marks", "does nothing with block, which has no sentences")

    def stream_problems(self, name: str, keys: TextKeys) -> Iterator[Problem]:
        given = keys.model_dump(exclude_defaults=True)
        if name in self.chosen and self._conll:
            own, key = self.chosen[name].keys, self.chosen[name].kind.chosen_by or ""
            if not isinstance(own, TokenKeys) or own.tokenizer in LEARNED:
                yield Problem(key, "not for a file of columns, unless it is a pretrained tokenizer")
            elif self._marks or self._run:
                yield Problem(key, "of a column goes with no next_of, block or sentence_marks")
        if self._run and any(self._leader(other) != self._leader(name) for other in self.streams):
            yield Problem("block", "takes one stream of tokens, and beside it only its next_of")
        if self._run and getattr(self.encoder_keys(name), "max_length", None):
            yield Problem("max_length", "does nothing with block, which is the length")
        if keys.next_of in self.streams and (name in self.chosen) > (keys.next_of in self.chosen):
            yield Problem("tokenizer", f"give it to {keys.next_of}, whose tokens {name} shares")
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
        if self._run:
            return [self.names, self.encoding, self._run]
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
        return self._conll or (not self.chosen and self._layout.ud)

    def _column(self, name: str) -> int:
        column = self.streams[self._leader(name)].column
        return int(self._in_columns and self._layout.numbered) if column is None else column

    def _check_columns(self) -> None:
        """Refuse a stream that would be a copy of another by default, or the tokens' numbers."""
        own = {name: self.streams[name] for name in self.names if not self.streams[name].next_of}
        own = {name: keys for name, keys in own.items() if name not in self.chosen}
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

    def sentences(self, advance: Advance) -> Iterator[Sentence]:
        self._check_columns()
        lines = text_lines(self.path, advance, self.encoding)
        columns = [self._column(name) for name in self.names]
        return self._layout.read(lines, columns) if self._in_columns else plain_sentences(lines)

    def blocks(self, advance: Advance) -> Iterator[Block]:
        if self._run:
            yield from self._passages(*self._run, advance)
            return
        sentences = self.sentences(advance)
        while group := list(islice(sentences, _SENTENCES_PER_BLOCK)):
            block = Block(np.array([sentence.line for sentence in group]))
            block.faults = {n: s.fault for n, s in enumerate(group) if s.fault}
            for name in self.names:
                self._add(block, name, group)
            yield block

    def _passages(self, tokenizer: str, length: int, advance: Advance) -> Iterator[Block]:
        found = passages(self.path, self.encoding, tokenizer, length, advance)
        while group := list(islice(found, BLOCK_BYTES // (8 * length) + 1)):
            block = Block(np.array([line for line, _ in group]))
            for name in self.names:
                block.columns[name] = Column(self.vocabularies[name].verbatim(t for _, t in group))
            yield block

    def _add(self, block: Block, name: str, group: list[Sentence]) -> None:
        if name in self.chosen:
            at = self._column(name)
            texts = ("\t".join(s.columns[at]) if self._conll else s.text for s in group)
            block.columns[name] = Column(self.vocabularies[name].verbatim(texts))
            return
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
        codes = vocabulary.codes(words) if keys.categorical else vocabulary.verbatim(words)
        block.add_codes(name, codes, offsets_of(np.array([len(words) for words in sentences])))

    def shape(self, name: str) -> Shape | None:
        return self.streams[self._leader(name)].shape or super().shape(name)

    def default_encoder(self, name: str) -> str:
        return "classes" if self.streams[name].categorical else "words"

    def encoder_keys(self, name: str) -> StreamKeys:
        return super().encoder_keys(name if name in self.chosen else self._leader(name))

    def stored(self) -> dict[str, Stream]:
        """A stream that asks for an encoder has one text for each record."""
        return super().stored() | {name: Stream(None) for name in self.names if name in self.chosen}

    def outline(self, name: str) -> Stream:
        keys = {each: self.encoder_keys(each) for each in self.streams}
        encoding = framing(name, keys, self.options, run=self._run is not None)
        return replace(super().outline(name), encoding=encoding)

    def finish(self, view: View) -> View:
        if self._run is None:
            return view
        followers = [name for name in self.names if self.streams[name].next_of]
        return in_blocks(view, self._run[1], self._shifted, followers, self.path)

    def parsing_steps(self, name: str) -> str | None:
        if name in self.chosen:
            return None
        steps = ["split the sentence at white space"]
        if self.streams[self._leader(name)].lowercase:
            steps.append("put its words in lower case")
        if self._marks:
            begin, end = self._marks
            steps += [] if self.streams[name].next_of else [f"put {begin} before them"]
            last = self.streams[name].next_of or not self._shifted
            steps += [f"put {end} after them"] if last else []
        return ", then ".join(steps)

    def samples(self, name: str, parsed: Parsed) -> Samples:
        found = vars(super().samples(name, parsed))
        return Sentences(**found, marks=self._marks, in_cells=self._conll)


def _marked(words: list[str], begin: str, end: str, always: bool) -> list[str]:
    """Columns are `always` marked, so that they keep one length."""
    if always or words[0] != begin:
        words = [begin, *words]
    return [*words, end] if always or len(words) == 1 or words[-1] != end else words
