"""A model's tokenizer, and how sentence-transformers makes one vector of a text."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from expctl.core.errors import ExpctlError
from expctl.data.encoders.tokens.pretrained import definition_of
from expctl.importers.huggingface.blueprint import Blueprint
from expctl.importers.huggingface.snapshot import Keys, Snapshot

_POOLINGS = {
    "pooling_mode_cls_token": "first(hidden)",
    "pooling_mode_max_tokens": "sequence_max(hidden)",
    "pooling_mode_mean_tokens": "sequence_mean(hidden)",
    "pooling_mode_lasttoken": "last(hidden)",
}


class _WordPiece(Keys):
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    do_basic_tokenize: Literal[True] = True
    tokenizer_class: Literal[
        "BertTokenizer", "BertTokenizerFast", "DistilBertTokenizer", "DistilBertTokenizerFast"
    ] = "BertTokenizer"


class _Sentences(Keys):
    max_seq_length: PositiveInt | None = None
    do_lower_case: Literal[False] = False


class _Generation(Keys):
    eos_token_id: int | list[int] | None = None


@dataclass(frozen=True)
class Texts:
    tokenizer: str | None
    """The text of a tokenizer.json."""
    max_length: int | None
    end: int | None
    """The token with which a language model ends a text."""
    sentence: str
    """Any lines of `network.nodes` that make the node `sentence`."""


def texts_of(snapshot: Snapshot, blueprint: Blueprint) -> Texts:
    ends = snapshot.keys(_Generation, "generation_config.json").eos_token_id
    ends = blueprint.keys.eos_token_id if ends is None else ends
    end = next(iter(ends), None) if isinstance(ends, list) else ends
    longest = snapshot.keys(_Sentences, "sentence_bert_config.json").max_seq_length
    return Texts(
        _tokenizer(snapshot),
        min(filter(None, (longest, blueprint.positions)), default=None),
        end if end in range(blueprint.vocabulary or 0) else None,
        _sentence(snapshot),
    )


def _tokenizer(snapshot: Snapshot) -> str | None:
    if snapshot.has("tokenizer.json"):
        return definition_of(str(snapshot.folder.absolute()))
    return _word_piece(snapshot) if snapshot.has("vocab.txt") else None


def _word_piece(snapshot: Snapshot) -> str:
    """BERT's tokenizer, of a model that has only the list of its tokens."""
    keys = snapshot.keys(_WordPiece, "tokenizer_config.json")
    tokens = snapshot.text("vocab.txt").replace("\r\n", "\n").removesuffix("\n").split("\n")
    numbers = {token: number for number, token in enumerate(tokens)}
    if lacking := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in numbers]:
        raise ExpctlError(f"vocab.txt lacks {lacking[0]}")
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": numbers[token], "content": token, "special": True, **plain}
            for token in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
            if token in numbers
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": keys.tokenize_chinese_chars,
            "strip_accents": keys.strip_accents,
            "lowercase": keys.do_lower_case,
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
    return json.dumps(definition, ensure_ascii=False)


def _sentence(snapshot: Snapshot) -> str:
    if not (modules := snapshot.json("modules.json")):
        return ""
    try:
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        pooling = snapshot.json("1_Pooling/config.json")
        modes = [key for key, on in pooling.items() if key.startswith("pooling_mode") and on]
    except (LookupError, TypeError, AttributeError) as error:
        raise ExpctlError("modules.json is not as sentence-transformers writes it") from error
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise ExpctlError(f"modules.json has {', '.join(kinds)}, which is not implemented")
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        found = " and ".join(modes) or "no pooling mode"
        raise ExpctlError(f"1_Pooling/config.json has {found}, which is not implemented")
    if "Normalize" not in kinds:
        return f"sentence: {_POOLINGS[modes[0]]}\n"
    return f"whole: {_POOLINGS[modes[0]]}\nsentence: whole / sqrt(reduce_sum(square(whole)))\n"
