"""RoBERTa: BERT with other heads, whose positions start after its padding token's number."""

from dataclasses import replace

from pydantic import NonNegativeInt, PositiveInt

from expctl.importers.huggingface.blueprint import Blueprint, joined, tagger, token_scores
from expctl.importers.huggingface.families import bert
from expctl.importers.huggingface.snapshot import Snapshot


class RobertaKeys(bert.BertKeys):
    vocab_size: PositiveInt = 50265
    pad_token_id: NonNegativeInt = 1


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(RobertaKeys)
    first = f"dropout(first(hidden), {keys.head_drop})"
    return replace(
        bert.encoder(keys, first_position=keys.pad_token_id + 1),
        heads={
            "masked tokens": joined(
                bert.transform("gelu", "lm_head.dense", "lm_head.layer_norm"),
                token_scores(keys, "normed", "lm_head.decoder", "lm_head.bias"),
            ),
            "classes": bert.classifier(
                "tanh", "classifier.dense", "classifier.out_proj", keys.head_drop, first
            ),
            "tags": tagger(keys.head_drop),
        },
        prefix="roberta.",
    )
