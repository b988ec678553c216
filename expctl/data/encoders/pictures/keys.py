"""The keys that say how a picture is cropped, scaled and changed."""

from typing import Annotated, Literal

from pydantic import Field

from expctl.core.options import FilePath
from expctl.core.streams import Shape
from expctl.data.keys import StreamKeys, one_error

Frame = tuple[int, int, int]
"""A picture's height, width and channels."""

Share = Annotated[float, Field(gt=0, le=1)]
Shares = Annotated[Share | tuple[Share, Share], one_error("a share up to 1, or [least, most]")]
Ratio = Annotated[float, Field(ge=0.01, le=100)]
Ratios = Annotated[Ratio | tuple[Ratio, Ratio], one_error("a ratio near 1, or [least, most]")]
Side = Annotated[int, Field(ge=1, le=1 << 13)]
Sides = Annotated[Side | tuple[Side, Side], one_error("a short side, or [height, width]")]
Radius = Annotated[float, Field(ge=0, le=1)]
Mean = Annotated[float | tuple[float, float, float], one_error("a number, or one for each channel")]


def bounds(value: float | tuple[float, float]) -> tuple[float, float]:
    return (min(value), max(value)) if isinstance(value, tuple) else (value, value)


class PictureKeys(StreamKeys):
    side_ratio: Shares | None = None
    """image: crop a square of this share of the short side. Training draws from a range."""
    area_ratio: Shares | None = None
    """image: crop a square of this share of the area. Training draws from a range."""
    aspect_ratio: Ratios = 1.0
    """image: in training, stretch the crop to this ratio of its sides, either way round."""
    crop: Literal["center", "random"] = "center"
    """image: where training takes the crop."""
    scale_mode: Literal["fill", "crop", "pad"] = "fill"
    """image: fit `shape` by stretching, by cutting the long side, or by repeating the border."""
    resize: Sides | None = None
    """image: scale the whole picture to this short side or [height, width], and then cut `shape`
    from its centre, pixel for pixel as transformers does."""
    interpolation: Literal["linear", "nearest", "cubic", "lanczos"] = "linear"
    """image: how to scale."""
    flip: bool = False
    """image: mirror half of the pictures in training."""
    brightness: Radius = 0.0
    """image: in training, add up to this share of the picture's mean, or take it away."""
    contrast: Radius = 0.0
    """image: in training, scale the pixels by 1 ± up to this."""
    saturation: Radius = 0.0
    """image: in training, scale the saturation by 1 ± up to this."""
    mean: Mean | None = None
    """image: subtracted from the pixels; a number, or one for each channel."""
    mean_file: FilePath | None = None
    """image: a picture to subtract: `.npy` of the stream's shape, or CNTK's XML."""
    bgr: bool = False
    """image: order the channels blue, green, red, as CNTK does."""
    channels_first: bool = False
    """image: a sample, and `shape`, is [channels, height, width], as in CNTK."""

    @property
    def varies_crop(self) -> bool:
        ranges = (bounds(ratio) for ratio in (self.side_ratio, self.area_ratio) if ratio)
        stretched = bounds(self.aspect_ratio) != (1, 1)
        return self.crop == "random" or stretched or any(low < high for low, high in ranges)

    def frame(self, shape: Shape | None) -> Frame | None:
        """Height, width and channels, if the shape is a picture's."""
        if shape is not None and len(shape) == 2:
            return shape[0], shape[1], 1
        if shape is None or len(shape) != 3:
            return None
        height, width, channels = (*shape[1:], shape[0]) if self.channels_first else shape
        return (height, width, channels) if channels in (1, 3) else None
