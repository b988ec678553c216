"""What a tokenizer is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class Tokenizer(ABC):
    """Turns text into the numbers of its tokens, and back."""

    blank: int | None
    """The token that stands for a text which has none."""

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's tokens, with nothing added. One that the vocabulary lacks is `NO_LABEL`."""

    @abstractmethod
    def decode(self, numbers: Sequence[int]) -> str:
        """The text that these tokens spell."""

    def encode_sentences(self, texts: Sequence[str], most: int | None) -> list[list[int]]:
        """Each text's tokens, with any that the tokenizer puts around it, and `most` in all."""
        return [numbers[:most] for numbers in self.encode(texts)]
