"""GPT-2: a causal Transformer with learned positions, which normalises before each part."""

from typing import Literal

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.importers.huggingface.blueprint import (
    Activation,
    Blueprint,
    ModelKeys,
    Part,
    activated,
    in_blocks,
    tagger,
    token_scores,
)
from expctl.importers.huggingface.snapshot import Snapshot

_BLOCK = """\
block(x):
  nodes:
    norm1: layer_norm(x, epsilon)
    qkv: linear(norm1, 3 * size)
    mixed: attend(qkv[:size], qkv[size:-size], qkv[-size:], heads, causal=true, dropout=attention_drop)
    out: x + dropout(linear(mixed, size), drop)
    norm2: layer_norm(out, epsilon)
    up: {up}
    down: linear(up, size)
  output: out + dropout(down, drop)
"""  # noqa: E501
_NODES = """\
embeddings: parameter([tokens.dim, size])
positions: parameter([{positions}, size])
embedded: dropout(tokens @ embeddings + gather(positions, sequence_position(tokens)), {drop})
blocks: repeat(block, layers, embedded)
hidden: layer_norm(blocks, epsilon)
"""
_LAYERS = {
    "norm1": "ln_1",
    "qkv": "attn.c_attn",
    "out": "attn.c_proj",
    "norm2": "ln_2",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}
_WEIGHTS = {"embeddings": "wte.weight", "positions": "wpe.weight", "hidden": "ln_f"}


class Gpt2Keys(ModelKeys):
    vocab_size: PositiveInt = 50257
    n_positions: PositiveInt = 1024
    n_embd: PositiveInt = 768
    n_layer: PositiveInt = 12
    n_head: PositiveInt = Field(12, validation_alias=AliasChoices("num_attention_heads", "n_head"))
    n_inner: PositiveInt | None = None
    activation_function: Activation = "gelu_new"
    layer_norm_epsilon: PositiveFloat = 1e-5
    resid_pdrop: Fraction = 0.1
    embd_pdrop: Fraction = 0.1
    attn_pdrop: Fraction = 0.1
    classifier_dropout: Fraction | None = None
    is_causal: Literal[True] = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(Gpt2Keys)
    nodes = _NODES.format(positions=keys.n_positions, drop=keys.embd_pdrop)
    return Blueprint(
        keys=keys,
        vars={
            "size": keys.n_embd,
            "inner": keys.n_inner or 4 * keys.n_embd,
            "layers": keys.n_layer,
            "heads": keys.n_head,
            "epsilon": keys.layer_norm_epsilon,
            "drop": keys.resid_pdrop,
            "attention_drop": keys.attn_pdrop,
        },
        macros=_BLOCK.format(up=activated(keys.activation_function, "linear(norm2, inner)")),
        body=Part(nodes, _WEIGHTS | in_blocks("h", _LAYERS)),
        heads={
            "next token": token_scores(keys, "hidden", "lm_head"),
            "classes": Part(
                "logits: linear(last(hidden), classes, bias=false)\n", {"logits": "score"}
            ),
            "tags": tagger(keys.classifier_dropout),
        },
        summary="last(hidden)",
        prefix="transformer.",
        spare=r"h\.\d+\.attn\.(masked_)?bias|lm_head\.weight",
        matrices_in_out=True,
        vocabulary=keys.vocab_size,
        positions=keys.n_positions,
    )
