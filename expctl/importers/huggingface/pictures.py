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
    convnext = "ConvNext" in keys.image_processor_type + keys.feature_extractor_type
    sides, fitting = _framing(keys, fixed, convnext or keys.crop_pct is not None)
    if fixed not in (None, sides):
        raise ExpctlError(f"{FILE} has the size {list(sides)}, but config.json another image_size")
    stream = {"shape": [*sides, channels], **fitting}
    if (resample := (3 if convnext else 2) if keys.resample is None else keys.resample) != 2:
        stream["interpolation"] = _INTERPOLATIONS[resample]
    pixels = f"image / {1 / keys.rescale_factor:.9g}" if keys.do_rescale else "image"
    if keys.do_normalize:
        pixels = f"({pixels} - {keys.image_mean}) / {keys.image_std}"
    return Pictures(stream, f"pixels: {pixels}\n")


def _framing(
    keys: _Preprocessing, fixed: tuple[int, int] | None, by_share: bool
) -> tuple[tuple[int, int], dict[str, Any]]:
    """The height and width, and the reader's keys that get a picture there."""
    sides = keys.size.sides if keys.size else fixed or _Size().sides
    by_short_side = keys.size is not None and keys.size.shortest_edge is not None
    if not keys.do_resize:
        return fixed or sides, {}
    if by_share:
        resized = int(sides[0] / (keys.crop_pct or 0.875))
        return sides, {"side_ratio": sides[0] / resized} if sides[0] < _STRETCHED_FROM else {}
    crop = keys.crop_size.sides if keys.do_center_crop and keys.crop_size else sides
    if by_short_side and crop[0] == crop[1] <= sides[0]:
        return crop, {"side_ratio": crop[0] / sides[0]}
    if crop != sides:
        raise ExpctlError(f"{FILE} has do_center_crop after stretching, which is not implemented")
    return sides, {}
