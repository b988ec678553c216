"""The Vision Transformer: an encoder over a picture's patches and one learned token."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.graph.ops.images import Pair
from expctl.importers.huggingface.blueprint import (
    Activation,
    Blueprint,
    ModelKeys,
    Part,
    activated,
    in_blocks,
)
from expctl.importers.huggingface.snapshot import Snapshot

_BLOCK = """\
block(x):
  nodes:
    norm1: layer_norm(x, epsilon)
    q: linear(norm1, size{bias})
    k: linear(norm1, size{bias})
    v: linear(norm1, size{bias})
    out: x + dropout(linear(attend(q, k, v, heads, dropout=attention_drop), size), drop)
    norm2: layer_norm(out, epsilon)
    up: {up}
    down: linear(up, size)
  output: out + dropout(down, drop)
"""
_NODES = """\
patches: reshape(conv(pixels, size, {patch}, stride={patch}), [-1, size])
class_token: parameter([1, size])
positions: parameter([patches.shape[0] + 1, size])
embedded: dropout(concat([class_token, patches], axis=0) + positions, drop)
blocks: repeat(block, layers, embedded)
hidden: layer_norm(blocks, epsilon)
"""
_LAYERS = {
    "norm1": "layernorm_before",
    "q": "attention.attention.query",
    "k": "attention.attention.key",
    "v": "attention.attention.value",
    "out": "attention.output.dense",
    "norm2": "layernorm_after",
    "up": "intermediate.dense",
    "down": "output.dense",
}
_WEIGHTS = {
    "patches": "embeddings.patch_embeddings.projection",
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
    "hidden": "layernorm",
}


class VitKeys(ModelKeys):
    image_size: Pair = (224, 224)
    patch_size: Pair = (16, 16)
    num_channels: PositiveInt = 3
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 12
    hidden_act: Activation = "gelu"
    layer_norm_eps: PositiveFloat = 1e-12
    qkv_bias: bool = True
    is_causal: Literal[False] | None = None
    hidden_dropout_prob: Fraction = 0
    attention_probs_dropout_prob: Fraction = 0


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(VitKeys)
    up = activated(keys.hidden_act, "linear(norm2, inner)")
    nodes = _NODES.format(patch=list(keys.patch_size))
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
        macros=_BLOCK.format(up=up, bias="" if keys.qkv_bias else ", bias=false"),
        body=Part(nodes, _WEIGHTS | in_blocks("encoder.layer", _LAYERS)),
        heads={"classes": Part("logits: linear(hidden[0], classes)\n", {"logits": "classifier"})},
        summary="hidden[0]",
        prefix="vit.",
        spare=r"pooler\..*",
        picture=(*keys.image_size, keys.num_channels),
    )
