"""The tokenizers of pretrained models, which the `tokenizers` library runs."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.extras import require
from expctl.data.encoders.tokens.base import Tokenizer
from expctl.data.encoders.tokens.keys import HUB, LEARNED
from expctl.data.opening import read_document

_FILE = "tokenizer.json"
_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[SEP]")
_UNKNOWN = ("<unk>", "[UNK]")
_MOST_UNUSED = 1 << 16
"""Numbers that have no token, below the highest that has one."""


class Pretrained(Tokenizer):
    """A tokenizer from a file. It neither pads nor truncates, whatever the file says."""

    def __init__(self, definition: str) -> None:
        require("tokenizers", "text", "a pretrained tokenizer")
        import tokenizers

        parsed = tokenizers.Tokenizer.from_str(definition)
        _check_numbers(definition)
        self._own = parsed.compile()
        self._tokens = {number: token for token, number in self._own.get_vocab().items()}
        if not self._tokens:
            raise MalformedData(f"the {_FILE} has no tokens")
        self.blank = self._first_of([*_UNKNOWN, *_ENDS]) or 0

    def _first_of(self, tokens: Sequence[str]) -> int | None:
        return next((n for n in map(self._own.token_to_id, tokens) if n is not None), None)

    def labels(self) -> list[str | None]:
        """The token of each number, if it has one."""
        return [self._tokens.get(number) for number in range(max(self._tokens) + 1)]

    def usual_marks(self) -> list[str]:
        """The tokens that begin and end a text for its language model, if it is plain which."""
        before, after = self.added()
        if (end := after[-1] if before and after else self._first_of(_ENDS)) is None:
            return []
        return [self._tokens[before[0] if before else end], self._tokens[end]]

    def added(self) -> tuple[list[int], list[int]]:
        """What the tokenizer puts before and after every text."""
        bare = self.encode(["a"])[0]
        whole = self._own.encode("a", padding=None, truncation=None).ids
        starts = (at for at in range(len(whole) + 1) if whole[at : at + len(bare)] == bare)
        if (start := next(starts, None)) is None or not self._tokens.keys() >= {*whole}:
            raise MalformedData(
                f"the post_processor of the {_FILE} drops the text, or adds an unknown token"
            )
        return whole[:start], whole[start + len(bare) :]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            encodings = self._own.encode_batch(
                list(texts), add_special_tokens=False, padding=None, truncation=None
            )
        except Exception as error:  # The library raises no narrower type.
            raise ExpctlError(f"the tokenizer cannot read this text: {error}") from error
        return [encoding.ids for encoding in encodings]

    def encode_sentences(self, texts: Sequence[str], most: int | None) -> list[list[int]]:
        before, after = self.added()
        room = None if most is None else max(0, most - len(before) - len(after))
        return [[*before, *numbers[:room], *after][:most] for numbers in self.encode(texts)]

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[tuple[list[int], list[int]]]:
        """Each sentence's tokens, with any around it, and for each a 1 if it begins a word.

        A word is read as it would be after another one, and has at least one token.
        """
        words = list(dict.fromkeys(word for sentence in sentences for word in sentence))
        lead, *found = self.encode(["a", *(f"a {word}" for word in words)])
        own = {
            word: n[len(lead) :] or [self.blank or 0] for word, n in zip(words, found, strict=True)
        }
        (before, after), encoded = self.added(), []
        for sentence in sentences:
            numbers = [number for word in sentence for number in own[word]]
            starts = [int(at == 0) for word in sentence for at in range(len(own[word]))]
            encoded.append(
                ([*before, *numbers, *after], [0] * len(before) + starts + [0] * len(after))
            )
        return encoded

    def decode(self, numbers: Sequence[int]) -> str:
        return self._own.decode(list(numbers), skip_special_tokens=False)


def _check_numbers(definition: str) -> None:
    """The library makes a table up to the highest number, and ends the process if it cannot."""
    parts = json.loads(definition)
    vocabulary = parts["model"]["vocab"]
    numbers = [*vocabulary.values()] if isinstance(vocabulary, dict) else [*range(len(vocabulary))]
    numbers += [token["id"] for token in parts.get("added_tokens") or ()]
    if (last := max(numbers, default=0)) >= len(numbers) + _MOST_UNUSED:
        raise MalformedData(f"the {_FILE} numbers its {len(numbers)} tokens up to {last}")


compiled = lru_cache(4)(Pretrained)


def local_file(tokenizer: str) -> str | None:
    """The file that a stream's `tokenizer` names, itself or by its folder."""
    if tokenizer in LEARNED or tokenizer.startswith(HUB):
        return None
    return str(Path(tokenizer, _FILE)) if Path(tokenizer).is_dir() else tokenizer


def definition_of(tokenizer: str) -> str:
    """The text of a tokenizer.json, from a path or from the hub."""
    path = local_file(tokenizer) or _downloaded(tokenizer.removeprefix(HUB))
    definition = read_document(path)
    try:
        compiled(definition)
    except ExpctlError:
        raise
    except Exception as error:  # The library raises no narrower type.
        raise MalformedData(f"{path} is no {_FILE}: {error}") from error
    return definition


@cache
def _downloaded(name: str) -> str:
    require("huggingface_hub", "text", f"{HUB}{name}")
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    try:
        return hf_hub_download(repository, _FILE, revision=revision or None)
    except Exception as error:  # It may be any of the HTTP client's.
        reason = str(error).strip().partition("\n")[0]
        raise ExpctlError(f"cannot get the {_FILE} of {HUB}{name}: {reason}") from error
