"""ResNet: stages of residual blocks, of which each stage's first may halve the picture."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field, PositiveInt

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.blueprint import Blueprint, ModelKeys, Part, joined
from expctl.importers.huggingface.snapshot import Snapshot

_MACROS = """\
unit(x, filters, side, stride=1):
  nodes:
    filtered: conv(x, filters, side, stride=stride, pad=side // 2, bias=false)
    norm: batch_norm(filtered, frozen=true)  # keeps the pretrained statistics
  output: norm
block(x, width, stride=1, project=false):
  nodes:
{units}\
    shortcut: unit(x, width, 1, stride) if project else x
  output: relu({last} + shortcut)
"""
_BASIC = """\
    a: unit(x, width, 3, stride)
    b: unit(relu(a), width, 3)
"""
_BOTTLENECK = """\
    a: unit(x, width // 4, 1{})
    b: unit(relu(a), width // 4, 3{})
    c: unit(relu(b), width, 1)
"""
_STEM = """\
stem: unit(pixels, {width}, 7, 2)
stage0: max_pool(relu(stem), 3, stride=2, pad=1)
"""


class ResnetKeys(ModelKeys):
    num_channels: PositiveInt = 3
    embedding_size: PositiveInt = 64
    hidden_sizes: list[PositiveInt] = Field([256, 512, 1024, 2048], min_length=1)
    depths: list[PositiveInt] = [3, 4, 6, 3]
    layer_type: Literal["basic", "bottleneck"] = "bottleneck"
    hidden_act: Literal["relu"] = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False


def _unit(ours: str, theirs: str) -> dict[str, str]:
    return {f"{ours}.filtered": f"{theirs}.convolution", f"{ours}.norm": f"{theirs}.normalization"}


def _stages(keys: ResnetKeys) -> Iterator[Part]:
    before = keys.embedding_size
    for at, (width, depth) in enumerate(zip(keys.hidden_sizes, keys.depths, strict=True)):
        stride, n = 2 if at or keys.downsample_in_first_stage else 1, at + 1
        project = ", project=true" if stride > 1 or width != before else ""
        nodes = f"entry{n}: block(stage{at}, {width}, {stride}{project})\n"
        nodes += f"stage{n}: repeat(block, {depth - 1}, entry{n}, {width})\n"
        weights: dict[str, str] = {}
        before = width
        for place, block in enumerate([f"entry{n}", *(f"stage{n}.{k}" for k in range(depth - 1))]):
            module = f"encoder.stages.{at}.layers.{place}"
            weights |= _unit(f"{block}.shortcut", f"{module}.shortcut")
            for number, unit in enumerate("abc"):
                weights |= _unit(f"{block}.{unit}", f"{module}.layer.{number}")
        yield Part(nodes, weights)


def blueprint(snapshot: Snapshot) -> Blueprint:
    keys = snapshot.keys(ResnetKeys)
    if len(keys.depths) != len(keys.hidden_sizes) or max(keys.depths) > 1000:
        raise ExpctlError("config.json needs one of depths, up to 1000, for each of hidden_sizes")
    strides = (", stride", "") if keys.downsample_in_bottleneck else ("", ", stride")
    units, last = (_BASIC, "b") if keys.layer_type == "basic" else (_BOTTLENECK, "c")
    stem = Part(_STEM.format(width=keys.embedding_size), _unit("stem", "embedder.embedder"))
    logits = "logits: linear(global_avg_pool(hidden), classes)\n"
    return Blueprint(
        keys=keys,
        vars={},
        macros=_MACROS.format(units=units.format(*strides), last=last),
        body=joined(stem, *_stages(keys), Part(f"hidden: stage{len(keys.depths)}\n")),
        heads={"classes": Part(logits, {"logits": "classifier.1"})},
        summary="global_avg_pool(hidden)",
        prefix="resnet.",
        spare=r".*\.num_batches_tracked",
        picture=(None, None, keys.num_channels),
    )
