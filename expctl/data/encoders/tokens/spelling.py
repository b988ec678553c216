"""What a model's streams say of their tokens: their texts, their marks, and which follows which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from expctl.core.options import Options
from expctl.core.streams import Stream
from expctl.data.encoders.tokens.base import Tokenizer
from expctl.data.encoders.tokens.encoder import tokenizer_of
from expctl.data.encoders.tokens.learned import Listed, splitter
from expctl.data.encoders.words import UNKNOWN


def _reader_keys(name: str, stream: Stream, reader: Options | None) -> tuple[Any, Any]:
    """The keys of the reader and of the stream: those of training, or else of the config."""
    keys = stream.read_as.get("reader") or (reader and reader.model_dump(exclude_defaults=True))
    return keys or {}, (keys or {}).get("streams", {}).get(stream.read_as.get("name", name), {})


def leaders(streams: Mapping[str, Stream], reader: Options | None) -> dict[str, str]:
    """The `next_of` of each stream that has one, by the names that the model has now."""
    renamed = {stream.read_as.get("name", name): name for name, stream in streams.items()}
    own = {name: _reader_keys(name, stream, reader)[1] for name, stream in streams.items()}
    return {
        name: renamed.get(keys["next_of"], keys["next_of"])
        for name, keys in own.items()
        if keys.get("next_of")
    }


@dataclass(frozen=True)
class Spelling:
    """The tokens of one stream."""

    labels: Sequence[str] = ()
    tokenizer: Tokenizer | None = None
    """None if the tokens have no names."""
    opening: int | None = None
    """The mark that each of the stream's records begins with."""
    closing: int | None = None
    """The token that ends a text."""
    other_ends: Sequence[int] = ()
    """Further ones with which a pretrained model does, such as the end of a turn."""

    @classmethod
    def of(cls, name: str, stream: Stream, reader: Options | None) -> "Spelling":
        labels, (keys, own) = stream.labels or (), _reader_keys(name, stream, reader)
        declared = keys.get("streams", {})
        if labels:  # A stream's `shape` may leave room for more.
            labels += tuple(f"<unused {at}>" for at in range(len(labels), prod(stream.shape or ())))
        tokenizer = tokenizer_of(stream) if labels else None
        if labels and tokenizer is None:
            lowercase = declared.get(own.get("next_of"), own).get("lowercase", False)
            tokenizer = Listed(labels, splitter("word", lowercase, False), " ")
        shifted = any(each.get("next_of") for each in declared.values())
        marks = stream.encoding.get("marks", keys.get("sentence_marks") or ["</s>"] * 2 * shifted)
        others = stream.encoding.get("other_ends", ())
        if not marks or not set(marks) <= set(labels):
            return cls(labels, tokenizer, None, stream.encoding.get("end"), others)
        opening, closing = map(labels.index, marks)
        return cls(labels, tokenizer, None if own.get("next_of") else opening, closing, others)

    @property
    def unknown(self) -> int | None:
        """The token that stands for all that the vocabulary lacks."""
        blank = self.tokenizer.blank if self.tokenizer else None
        return blank if blank is not None and self.labels[blank] in (UNKNOWN, "[UNK]") else None

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens) if self.tokenizer else " ".join(map(str, tokens))
