"""Llama: a causal Transformer with rotary positions, grouped attention and gated layers."""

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
from expctl.importers.huggingface.snapshot import Keys, Snapshot

_BLOCK = """\
block(x):
  nodes:
    norm1: rms_norm(x, epsilon)
    q: rotary(linear(norm1, heads * head_size{a}), heads, base, positions)
    k: rotary(linear(norm1, kv_heads * head_size{a}), kv_heads, base)
    v: linear(norm1, kv_heads * head_size{a})
    mixed: attend(q, k, v, heads, causal=true, kv_heads=kv_heads, dropout=attention_drop)
    out: x + linear(mixed, size{a})
    norm2: rms_norm(out, epsilon)
    gate: {gate}
    up: linear(norm2, inner{m})
    down: linear(gate * up, size{m})
  output: out + down
"""
_NODES = """\
embeddings: parameter([tokens.dim, size])
blocks: repeat(block, layers, tokens @ embeddings)
hidden: rms_norm(blocks, epsilon)
"""
_LAYERS = {
    "norm1": "input_layernorm",
    "out": "self_attn.o_proj",
    "norm2": "post_attention_layernorm",
    **{name: f"self_attn.{name}_proj" for name in "qkv"},
    **{name: f"mlp.{name}_proj" for name in ("gate", "up", "down")},
}
_WEIGHTS = {"embeddings": "embed_tokens.weight", "hidden": "norm"}


class _Rope(Keys):
    rope_type: Literal["default"] = Field(
        default="default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: PositiveFloat | None = None
    partial_rotary_factor: float = Field(default=1, ge=1, le=1)


class LlamaKeys(ModelKeys):
    vocab_size: PositiveInt = 32000
    max_position_embeddings: PositiveInt = 2048
    hidden_size: PositiveInt = 4096
    intermediate_size: PositiveInt = 11008
    num_hidden_layers: PositiveInt = 32
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    hidden_act: Activation = "silu"
    rms_norm_eps: PositiveFloat = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    attention_dropout: Fraction = 0
    classifier_dropout: Fraction | None = None
    is_causal: Literal[True] = True
    tie_word_embeddings: bool = False
    rope_theta: PositiveFloat = 10000
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None
    """transformers 5 has this for the two keys before it."""
    rope_interleaved: Literal[False] = False
    partial_rotary_factor: float = Field(1, ge=1, le=1)


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(LlamaKeys)
    a, m = ("" if bias else ", bias=false" for bias in (keys.attention_bias, keys.mlp_bias))
    rope = keys.rope_parameters or keys.rope_scaling or _Rope()
    gate = activated(keys.hidden_act, f"linear(norm2, inner{m})")
    return Blueprint(
        keys=keys,
        vars={
            "size": keys.hidden_size,
            "inner": keys.intermediate_size,
            "layers": keys.num_hidden_layers,
            "heads": keys.num_attention_heads,
            "kv_heads": keys.num_key_value_heads or keys.num_attention_heads,
            "head_size": keys.head_dim or keys.hidden_size // keys.num_attention_heads,
            "base": rope.rope_theta or keys.rope_theta,
            "positions": keys.max_position_embeddings,
            "epsilon": keys.rms_norm_eps,
            "attention_drop": keys.attention_dropout,
        },
        macros=_BLOCK.format(a=a, m=m, gate=gate),
        body=Part(_NODES, _WEIGHTS | in_blocks("layers", _LAYERS)),
        heads={
            "next token": token_scores(keys, "hidden", "lm_head"),
            "classes": Part(
                "logits: linear(last(hidden), classes, bias=false)\n", {"logits": "score"}
            ),
            "tags": tagger(keys.classifier_dropout, "score"),
        },
        summary="last(hidden)",
        prefix="model.",
        spare=r".*rotary_emb\.inv_freq|lm_head\.weight",
        vocabulary=keys.vocab_size,
        positions=keys.max_position_embeddings,
    )
