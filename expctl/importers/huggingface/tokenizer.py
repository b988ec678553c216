"""A model's tokenizer as transformers loads it, in one tokenizer.json."""

import json
from itertools import count
from typing import Any, Literal

from pydantic import NonNegativeInt, RootModel, ValidationError

from expctl.core.errors import ExpctlError
from expctl.data.encoders.tokens.pretrained import definition_of
from expctl.importers.huggingface.snapshot import CONFIG, Keys, Snapshot

_SETTINGS, _ADDED = "tokenizer_config.json", "added_tokens.json"
_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_NORMALIZER = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_AS_IN_THE_FILE = ("PreTrainedTokenizerFast", "TokenizersBackend")
"""The classes that take tokenizer.json as it is. The others let the settings overrule it."""


class _Token(Keys):
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False
    special: bool = True


class _Settings(Keys):
    tokenizer_class: str | None = None
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    add_prefix_space: bool | None = None
    truncation_side: Literal["right"] = "right"
    split_special_tokens: Literal[False] = False


class _OfWordPieces(Keys):
    tokenizer_class: (
        Literal[
            "BertTokenizer", "BertTokenizerFast", "DistilBertTokenizer", "DistilBertTokenizerFast"
        ]
        | None
    ) = None
    do_basic_tokenize: Literal[True] = True
    added_tokens_decoder: dict[NonNegativeInt, _Token] = {}
    additional_special_tokens: list[str | _Token] | None = None


def tokenizer_of(snapshot: Snapshot) -> str | None:
    if not (snapshot.has("tokenizer.json") or snapshot.has("vocab.txt")):
        return None
    settings = snapshot.keys(_Settings, _SETTINGS)
    if not snapshot.has("tokenizer.json"):
        return json.dumps(_word_piece(snapshot, settings), ensure_ascii=False)
    text = definition_of(str(snapshot.folder.absolute()))
    if settings.tokenizer_class in _AS_IN_THE_FILE:
        return text
    stored = json.loads(text)
    changes = _overruled(stored, settings)
    return json.dumps(stored | changes, ensure_ascii=False) if changes else text


def _overruled(stored: dict[str, Any], settings: _Settings) -> dict[str, Any]:
    """The parts of a tokenizer.json of which the settings say otherwise."""
    given = settings.model_dump(exclude_unset=True)
    normalizer, splitter = (stored.get(part) or {} for part in ("normalizer", "pre_tokenizer"))
    parts = {}
    if normalizer.get("type") == "BertNormalizer":
        own = {ours: given[theirs] for theirs, ours in _NORMALIZER.items() if theirs in given}
        parts["normalizer"] = normalizer | own
    if splitter.get("type") == "ByteLevel" and settings.add_prefix_space is not None:
        parts["pre_tokenizer"] = splitter | {"add_prefix_space": settings.add_prefix_space}
    return {name: part for name, part in parts.items() if part != stored[name]}


def _word_piece(snapshot: Snapshot, settings: _Settings) -> dict[str, Any]:
    """BERT's tokenizer, of a model that has only the list of its tokens."""
    tokens = snapshot.text("vocab.txt").replace("\r\n", "\n").removesuffix("\n").split("\n")
    numbers = {token: number for number, token in enumerate(tokens)}
    if lacking := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in numbers]:
        raise ExpctlError(f"vocab.txt lacks {lacking[0]}")
    added = sorted(_added_tokens(snapshot, numbers).items())
    new = count(len(tokens))  # The library numbers them so, whatever the definition says.
    for number, token in added:
        if number != (numbers[token.content] if token.content in numbers else next(new)):
            raise ExpctlError(
                f"{token.content!r} is added as {number}, which does not fit vocab.txt"
            )
    return {
        "version": "1.0",
        "added_tokens": [{"id": number, **token.model_dump()} for number, token in added],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            **{ours: getattr(settings, theirs) for theirs, ours in _NORMALIZER.items()},
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", numbers["[CLS]"]],
            "sep": ["[SEP]", numbers["[SEP]"]],
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": numbers,
        },
    }


def _added_tokens(snapshot: Snapshot, numbers: dict[str, int]) -> dict[int, _Token]:
    """The tokens that are never cut into pieces, by their numbers."""
    files = (CONFIG, "special_tokens_map.json", _SETTINGS)
    described = [snapshot.keys(_OfWordPieces, name) for name in files]
    try:
        new = RootModel[dict[str, NonNegativeInt]](snapshot.json(_ADDED)).root
    except ValidationError:
        raise ExpctlError(f"{_ADDED} is no mapping of tokens to their numbers") from None
    added = {n: _Token(content=text, normalized=True, special=False) for text, n in new.items()}
    known = numbers | new
    more = [token for keys in described for token in keys.additional_special_tokens or ()]
    for each in (*_SPECIAL, *more):
        token = _Token(content=each) if isinstance(each, str) else each
        if token.content in known:
            added[known[token.content]] = token
    return added | described[-1].added_tokens_decoder
