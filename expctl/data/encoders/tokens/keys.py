"""The keys of streams of tokens."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from expctl.core.options import FilePath, Options
from expctl.data.encoders.words import WordKeys
from expctl.data.keys import StreamKeys

LEARNED = ("word", "char", "bpe")
"""The tokenizers whose vocabulary comes from `train`."""
HUB = "hf:"

Word = Annotated[str, Field(pattern=r"^\S+$")]


class MarkOptions(Options):
    sentence_marks: tuple[Word, Word] | None = None
    """text, tokenizer: the tokens that begin and end each sentence.

    Default: `</s>` for both if a stream has `next_of`, else none.
    """


class TokenKeys(WordKeys):
    tokenizer: FilePath = Field(json_schema_extra={"examples": list(LEARNED)})
    """Makes a text column or file a sequence: word, char, bpe, a tokenizer.json, or hf:NAME."""
    max_length: PositiveInt | None = None
    """tokenizer, audio: a record is cut after so many steps."""
    word_starts: bool = False
    """tokenizer, with `column`: not the subwords, but 1 at each word's first and 0 elsewhere."""

    @model_validator(mode="after")
    def _suit_the_tokenizer(self) -> Self:
        idle = ["label_mapping_file"] if self.tokenizer not in ("word", "char") else []
        idle += ["min_count"] if self.label_mapping_file else []
        idle += ["min_count", "lowercase"] if self.tokenizer not in LEARNED else []
        idle += ["word_starts"] if self.tokenizer in LEARNED else []
        for key in idle:
            if getattr(self, key) != TokenKeys.model_fields[key].default:
                raise ValueError(f"{key} does nothing for a vocabulary that is made in this way")
        return self


def framing(
    name: str, streams: Mapping[str, StreamKeys], options: MarkOptions, *, run: bool = False
) -> dict[str, Any]:
    """What a stream of tokens must know of the reader, given the keys of every encoder.

    In a `run`, the records are consecutive passages of one text, and no sentences.
    """
    if not isinstance(keys := streams[name], TokenKeys):
        return {}
    followed = any(isinstance(k, TokenKeys) and k.next_of == name for k in streams.values())
    shift = "after" if keys.next_of else "before" if followed else None
    return {"marks": list(options.sentence_marks or ()), "shift": shift, "run": run}
