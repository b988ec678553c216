"""Words, characters and subwords, with a vocabulary that is learned from training text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from expctl.data.encoders.tokens import bpe
from expctl.data.encoders.tokens.base import Tokenizer
from expctl.data.encoders.words import UNKNOWN
from expctl.data.labels import NO_LABEL

WORD_OR_LINE_END = r"\S++|\n"


def splitter(kind: str, lowercase: bool, line_ends: bool) -> Callable[[str], Sequence[str]]:
    """What cuts a text into its tokens, or for bpe into the pieces that merges stay within."""
    splitters: dict[str, Callable[[str], Sequence[str]]] = {
        "word": re.compile(WORD_OR_LINE_END).findall if line_ends else str.split,
        "char": str,
        "bpe": bpe.PIECE.findall,
    }
    split = splitters[kind]

    def pieces(text: str) -> Sequence[str]:
        text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\xa0", " "))
        return split(text.lower() if lowercase else text)

    return pieces


class Listed(Tokenizer):
    """Looks each word or character up in a list."""

    def __init__(
        self, labels: Sequence[str], split: Callable[[str], Sequence[str]], separator: str
    ) -> None:
        self._labels, self._split, self._separator = labels, split, separator
        self._numbers = {label: number for number, label in enumerate(labels)}
        self.blank = self._numbers.get(UNKNOWN)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self._look_up(self._split(text)) for text in texts]

    def _look_up(self, tokens: Sequence[str]) -> list[int]:
        find, unknown = self._numbers.get, NO_LABEL if self.blank is None else self.blank
        return [find(token, unknown) for token in tokens]

    def decode(self, numbers: Sequence[int]) -> str:
        text = self._separator.join(self._labels[number] for number in numbers)
        return re.sub(r" ?\n ?", "\n", text) if self._separator else text


class Merged(Listed):
    """Joins the characters of each piece by the merges that byte-pair encoding learned."""

    def __init__(
        self,
        labels: Sequence[str],
        split: Callable[[str], Sequence[str]],
        merges: Sequence[Sequence[int]],
    ) -> None:
        super().__init__(labels, split, "")
        rules = {(left, right): (n, joined) for n, (left, right, joined) in enumerate(merges)}
        self._of_piece = lru_cache(1 << 18)(lambda piece: bpe.apply(self._look_up(piece), rules))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[n for piece in self._split(text) for n in self._of_piece(piece)] for text in texts]
