"""The keys of a stream of pictures."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from expctl.core.errors import Problem
from expctl.core.options import FilePath
from expctl.core.streams import Shape
from expctl.data.keys import ClassKeys, one_error

Share = Annotated[float, Field(gt=0, le=1)]
Shares = Annotated[Share | tuple[Share, Share], one_error("a share up to 1, or [least, most]")]
Ratio = Annotated[float, Field(ge=0.01, le=100)]
Ratios = Annotated[Ratio | tuple[Ratio, Ratio], one_error("a ratio near 1, or [least, most]")]
Radius = Annotated[float, Field(ge=0, le=1)]
Mean = Annotated[float | tuple[float, float, float], one_error("a number, or one for each channel")]


def bounds(value: float | tuple[float, float]) -> tuple[float, float]:
    return (min(value), max(value)) if isinstance(value, tuple) else (value, value)


class ImageKeys(ClassKeys):
    folder_level: PositiveInt | None = None
    """image: which subfolders name the classes: 1 for the outermost, 2 for those within them.

    Default: 1, unless they look like data sets or all hold the same folders.
    """
    pixel_range: Annotated[tuple[float, float], one_error("[black, white]")] | None = None
    """image: the values of black and white in pictures of more than 8 bits, such as [0, 4095].

    Default: [0, 1] for floats and [0, 65535] for whole numbers, if the pictures fit that.
    """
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

    def frame(self, shape: Shape | None) -> tuple[int, int, int] | None:
        """Height, width and channels, if the shape is a picture's."""
        if shape is not None and len(shape) == 2:
            return shape[0], shape[1], 1
        if shape is None or len(shape) != 3:
            return None
        height, width, channels = (*shape[1:], shape[0]) if self.channels_first else shape
        return (height, width, channels) if channels in (1, 3) else None

    def problems(self) -> Iterator[Problem]:
        given = self.model_dump(exclude_defaults=True)
        if self.sequence:
            yield Problem("sequence", "a record is one picture")
        if self.categorical:
            for key in given.keys() - {*ClassKeys.model_fields, "folder_level"}:
                yield Problem(key, "only for pictures, not for their labels")
            return
        if self.folder_level:
            yield Problem("folder_level", "only for labels, which are categorical")
        if self.pixel_range and not self.pixel_range[0] < self.pixel_range[1]:
            yield Problem("pixel_range", "black must be below white")
        frame = self.frame(self.shape)
        if self.shape is not None and frame is None:
            order = "channels, height, width" if self.channels_first else "height, width, channels"
            yield Problem("shape", f"give [{order}] with 1 or 3 channels; labels are categorical")
        if self.sparse:
            yield Problem("sparse", "pictures are dense; for labels set categorical: true")
        for first, second in (("side_ratio", "area_ratio"), ("mean", "mean_file")):
            if first in given and second in given:
                yield Problem(second, f"give {first} or {second}, not both")
        for key in ("crop", "aspect_ratio"):
            if key in given and not (self.side_ratio or self.area_ratio):
                yield Problem(key, "needs side_ratio or area_ratio, for the size of the crop")
        for key in ("saturation", "bgr"):
            if key in given and frame and frame[2] == 1:
                yield Problem(key, "does nothing for grey pictures")
