"""BERT: a Transformer encoder with learned positions, which normalises after each part."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.importers.huggingface.blueprint import (
    Activation,
    Blueprint,
    ModelKeys,
    Part,
    activated,
    in_blocks,
    joined,
    tagger,
    token_scores,
)
from expctl.importers.huggingface.snapshot import Snapshot

_BLOCK = """\
block(x):
  nodes:
    q: linear(x, size)
    k: linear(x, size)
    v: linear(x, size)
    out: linear(attend(q, k, v, heads, dropout=attention_drop), size)
    norm1: layer_norm(x + dropout(out, drop), epsilon)
    up: {up}
    down: linear(up, size)
    norm2: layer_norm(norm1 + dropout(down, drop), epsilon)
  output: norm2
"""
_NODES = """\
embeddings: parameter([tokens.dim, size])
positions: parameter([{positions}, size])
types: parameter([{types}, size])  # every token is of type 0
placed: tokens @ embeddings + gather(positions, sequence_position(tokens){offset}) + types[0]
embedded: dropout(layer_norm(placed, epsilon), drop)
blocks: repeat(block, layers, embedded)
hidden: blocks
"""
_LAYERS = {
    "q": "attention.self.query",
    "k": "attention.self.key",
    "v": "attention.self.value",
    "out": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "norm2": "output.LayerNorm",
}
_SPARE = (
    r"embeddings\.\w+_ids|(pooler|cls\.seq_relationship)\..*"
    r"|(cls\.predictions|lm_head)\.(bias|decoder\..*)"
)
EMBEDDINGS = {
    "embeddings": "embeddings.word_embeddings.weight",
    "positions": "embeddings.position_embeddings.weight",
    "types": "embeddings.token_type_embeddings.weight",
    "embedded": "embeddings.LayerNorm",
}


class BertKeys(ModelKeys):
    vocab_size: PositiveInt = 30522
    max_position_embeddings: PositiveInt = 512
    type_vocab_size: PositiveInt = 2
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    hidden_act: Activation = "gelu"
    layer_norm_eps: PositiveFloat = 1e-12
    hidden_dropout_prob: Fraction = 0.1
    attention_probs_dropout_prob: Fraction = 0.1
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    is_causal: Literal[False] | None = None
    classifier_dropout: Fraction | None = None

    @property
    def head_drop(self) -> float | str:
        return "drop" if self.classifier_dropout is None else self.classifier_dropout


def block(activation: Activation) -> str:
    return _BLOCK.format(up=activated(activation, "linear(norm1, inner)"))


def classifier(
    activation: str, pooler: str, last: str, drop: float | str, x: str = "first(hidden)"
) -> Part:
    """Two layers on the first token."""
    pooled = f"pooled: {activation}(linear({x}, size))\n"
    logits = f"logits: linear(dropout(pooled, {drop}), classes)\n"
    return Part(pooled + logits, {"pooled": pooler, "logits": last})


def transform(activation: Activation, dense: str, norm: str) -> Part:
    """What a masked language model does before it scores the tokens."""
    lines = f"changed: {activated(activation, 'linear(hidden, size)')}\n"
    return Part(
        lines + "normed: layer_norm(changed, epsilon)\n", {"changed": dense, "normed": norm}
    )


def encoder(keys: BertKeys, first_position: int = 0) -> Blueprint:
    nodes = _NODES.format(
        positions=keys.max_position_embeddings,
        types=keys.type_vocab_size,
        offset=f" + {first_position}" if first_position else "",
    )
    lm = "cls.predictions"
    return Blueprint(
        keys=keys,
        vars={
            "size": keys.hidden_size,
            "inner": keys.intermediate_size,
            "layers": keys.num_hidden_layers,
            "heads": keys.num_attention_heads,
            "epsilon": keys.layer_norm_eps,
            "drop": keys.hidden_dropout_prob,
            "attention_drop": keys.attention_probs_dropout_prob,
        },
        macros=block(keys.hidden_act),
        body=Part(nodes, EMBEDDINGS | in_blocks("encoder.layer", _LAYERS)),
        heads={
            "masked tokens": joined(
                transform(keys.hidden_act, f"{lm}.transform.dense", f"{lm}.transform.LayerNorm"),
                token_scores(keys, "normed", f"{lm}.decoder", f"{lm}.bias"),
            ),
            "classes": classifier("tanh", "pooler.dense", "classifier", keys.head_drop),
            "tags": tagger(keys.head_drop),
        },
        summary="sequence_mean(hidden)",
        prefix="bert.",
        spare=_SPARE,
        vocabulary=keys.vocab_size,
        positions=keys.max_position_embeddings - first_position,
    )


def blueprint(snapshot: Snapshot) -> Blueprint:
    return encoder(snapshot.keys(BertKeys))
