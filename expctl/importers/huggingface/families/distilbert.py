"""DistilBERT: BERT's blocks under other names, with no token types."""

from typing import Literal

from pydantic import AliasChoices, Field, PositiveInt

from expctl.core.options import Fraction
from expctl.importers.huggingface.blueprint import (
    Blueprint,
    ModelKeys,
    Part,
    in_blocks,
    joined,
    tagger,
    token_scores,
)
from expctl.importers.huggingface.families import bert
from expctl.importers.huggingface.snapshot import Snapshot

_NODES = """\
embeddings: parameter([tokens.dim, size])
positions: parameter([{positions}, size])
placed: tokens @ embeddings + gather(positions, sequence_position(tokens))
embedded: dropout(layer_norm(placed, epsilon), drop)
blocks: repeat(block, layers, embedded)
hidden: blocks
"""
_LAYERS = {
    **{name: f"attention.{name}_lin" for name in ("q", "k", "v", "out")},
    "norm1": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "norm2": "output_layer_norm",
}


class DistilbertKeys(ModelKeys):
    vocab_size: PositiveInt = 30522
    max_position_embeddings: PositiveInt = 512
    dim: PositiveInt = 768
    hidden_dim: PositiveInt = 3072
    n_layers: PositiveInt = 6
    n_heads: PositiveInt = Field(
        12, validation_alias=AliasChoices("num_attention_heads", "n_heads")
    )
    activation: Literal["gelu", "relu"] = "gelu"
    dropout: Fraction = 0.1
    attention_dropout: Fraction = 0.1
    seq_classif_dropout: Fraction = 0.2
    is_causal: Literal[False] | None = None


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(DistilbertKeys)
    nodes = _NODES.format(positions=keys.max_position_embeddings)
    return Blueprint(
        keys=keys,
        vars={
            "size": keys.dim,
            "inner": keys.hidden_dim,
            "layers": keys.n_layers,
            "heads": keys.n_heads,
            "epsilon": 1e-12,
            "drop": keys.dropout,
            "attention_drop": keys.attention_dropout,
        },
        macros=bert.block(keys.activation),
        body=Part(nodes, bert.EMBEDDINGS | in_blocks("transformer.layer", _LAYERS)),
        heads={
            "masked tokens": joined(
                bert.transform(keys.activation, "vocab_transform", "vocab_layer_norm"),
                token_scores(keys, "normed", "vocab_projector", "vocab_projector.bias"),
            ),
            "classes": bert.classifier(
                "relu", "pre_classifier", "classifier", keys.seq_classif_dropout
            ),
            "tags": tagger("drop"),
        },
        summary="sequence_mean(hidden)",
        prefix="distilbert.",
        spare=r"embeddings\.position_ids|vocab_projector\.weight",
        vocabulary=keys.vocab_size,
        positions=keys.max_position_embeddings,
    )
