"""A model's preprocessing of pictures, as the reader's keys and one node."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.blueprint import Blueprint
from expctl.importers.huggingface.snapshot import Keys, Snapshot

FILE = "preprocessor_config.json"
_USUAL_SIDE = 224
_STRETCHED_FROM = 384
"""From this side on, ConvNeXt's preprocessing stretches a picture and does not crop it."""
_SQUARE_BY_NUMBER = ("ViT", "DeiT", "Beit")
"""The processors for which a `size` that is one number is known to mean a square."""
_INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "linear", 3: "cubic"}


def _sides(value: Any) -> Any:
    if isinstance(value, int):
        value = [value, value]
    return dict(zip(("height", "width"), value, strict=False)) if isinstance(value, list) else value


class _Size(Keys):
    height: PositiveInt | None = None
    width: PositiveInt | None = None
    shortest_edge: PositiveInt | None = None
    longest_edge: None = None

    @property
    def sides(self) -> tuple[int, int]:
        side = self.shortest_edge or _USUAL_SIDE
        return self.height or side, self.width or side


Size = Annotated[_Size, BeforeValidator(_sides)]


class _Preprocessing(Keys):
    image_processor_type: str = ""
    feature_extractor_type: str = ""
    do_resize: bool = True
    size: Size | None = None
    resample: Literal[0, 1, 2, 3] | None = None
    crop_pct: float | None = Field(None, gt=0, le=1)
    do_center_crop: bool | None = None
    crop_size: Size | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool = True
    image_mean: float | list[float] = 0.5
    image_std: PositiveFloat | list[PositiveFloat] = 0.5
    do_flip_channel_order: Literal[False] = False
    do_pad: Literal[False] | None = None


@dataclass(frozen=True)
class Pictures:
    stream: dict[str, Any]
    """The keys of the stream `image`."""
    node: str
    """The line of `network.nodes` that makes `pixels` of it."""


def pictures_of(snapshot: Snapshot, blueprint: Blueprint) -> Pictures:
    keys, (height, width, channels) = snapshot.keys(_Preprocessing, FILE), blueprint.picture
    fixed = (height, width) if height and width else None
    if not snapshot.has(FILE):
        shape = [*(fixed or _Size().sides), channels]
        return Pictures({"shape": shape}, f"pixels: image  # no {FILE} said how to scale them\n")
    kind = keys.image_processor_type or keys.feature_extractor_type
    convnext, size = kind.startswith("ConvNext"), snapshot.json(FILE).get("size")
    if kind and not (convnext or kind.startswith(_SQUARE_BY_NUMBER) or isinstance(size, dict)):
        raise ExpctlError(f"{FILE} has the processor {kind}, whose sizes are not implemented")
    sides, resize = _framing(keys, fixed, convnext or keys.crop_pct is not None)
    if fixed not in (None, sides):
        raise ExpctlError(f"{FILE} has the size {list(sides)}, but config.json another image_size")
    stream: dict[str, Any] = {"shape": [*sides, channels], **({"resize": resize} if resize else {})}
    if (resample := (3 if convnext else 2) if keys.resample is None else keys.resample) != 2:
        stream["interpolation"] = _INTERPOLATIONS[resample]
    pixels = f"image / {1 / keys.rescale_factor:.9g}" if keys.do_rescale else "image"
    if keys.do_normalize:
        pixels = f"({pixels} - {keys.image_mean}) / {keys.image_std}"
    return Pictures(stream, f"pixels: {pixels}\n")


def _framing(
    keys: _Preprocessing, fixed: tuple[int, int] | None, by_share: bool
) -> tuple[tuple[int, int], int | list[int] | None]:
    """The height and width, and the reader's `resize` that gets a picture there."""
    usual = _Size(shortest_edge=_STRETCHED_FROM if by_share else _USUAL_SIDE)
    sides = keys.size.sides if keys.size else fixed or usual.sides
    crop = keys.crop_size.sides if keys.do_center_crop and keys.crop_size else None
    if crop and (not keys.do_resize or (by_share and crop != sides)):
        other = "crop_pct" if keys.do_resize else "no do_resize"
        raise ExpctlError(f"{FILE} has do_center_crop with {other}, which is not implemented")
    if not keys.do_resize:
        return fixed or sides, None
    if by_share:
        short_side = int(sides[0] / (keys.crop_pct or 0.875))
        return sides, short_side if sides[0] < _STRETCHED_FROM else list(sides)
    return crop or sides, (keys.size and keys.size.shortest_edge) or list(sides)
