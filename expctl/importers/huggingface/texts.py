"""How a model reads and ends a text, and how sentence-transformers makes one vector of it."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.blueprint import Blueprint
from expctl.importers.huggingface.snapshot import Keys, Snapshot
from expctl.importers.huggingface.tokenizer import tokenizer_of

_POOLINGS = {
    "pooling_mode_cls_token": "first(hidden)",
    "pooling_mode_max_tokens": "sequence_max(hidden)",
    "pooling_mode_mean_tokens": "sequence_mean(hidden)",
    "pooling_mode_lasttoken": "last(hidden)",
}


class _Sentences(Keys):
    max_seq_length: PositiveInt | None = None
    do_lower_case: Literal[False] = False


class _Prompts(Keys):
    default_prompt_name: None = None


class _Generation(Keys):
    eos_token_id: int | list[int] | None = None


@dataclass(frozen=True)
class Texts:
    tokenizer: str | None
    """The text of a tokenizer.json."""
    max_length: int | None
    ends: list[int]
    """The tokens with which a language model ends a text, the usual one first."""
    sentence: str
    """Any lines of `network.nodes` that make the node `sentence`."""


def texts_of(snapshot: Snapshot, blueprint: Blueprint) -> Texts:
    ends = snapshot.keys(_Generation, "generation_config.json").eos_token_id
    ends = blueprint.keys.eos_token_id if ends is None else ends
    listed = ends if isinstance(ends, list) else [] if ends is None else [ends]
    snapshot.keys(_Prompts, "config_sentence_transformers.json")
    longest = snapshot.keys(_Sentences, "sentence_bert_config.json").max_seq_length
    return Texts(
        tokenizer_of(snapshot),
        min(filter(None, (longest, blueprint.positions)), default=None),
        [end for end in listed if end in range(blueprint.vocabulary or 0)],
        _sentence(snapshot),
    )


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
