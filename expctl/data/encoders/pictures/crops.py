"""Cropping and scaling one picture, with Pillow."""

from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np
from PIL import Image, ImageOps

from expctl.core.streams import Array
from expctl.data.encoders.pictures.keys import Frame, PictureKeys, bounds

_FILTERS = {
    "linear": Image.Resampling.BILINEAR,
    "nearest": Image.Resampling.NEAREST,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
_LONGEST = 32
"""Of a picture that is longer than so many short sides, only the middle is resized."""


def _side(size: tuple[int, int], keys: PictureKeys, draw: float) -> float | None:
    """The side of the crop as a square, at a point from 0 to 1 in the range of ratios."""
    if (ratio := keys.side_ratio or keys.area_ratio) is None:
        return None
    low, high = bounds(ratio)
    share = low + draw * (high - low)
    return min(size) * share if keys.side_ratio else sqrt(size[0] * size[1] * share)


def reduction(size: tuple[int, int], keys: PictureKeys, frame: Frame) -> float:
    """How far a picture can shrink before its smallest crop is smaller than the frame."""
    low, high = bounds(keys.aspect_ratio)
    smallest = min(min(size), _side(size, keys, 0) or min(size)) / sqrt(max(high, 1 / low))
    return min(1.0, max(frame[:2]) / max(smallest, 1e-9))


def shrunk(picture: Image.Image, keys: PictureKeys, frame: Frame) -> Array:
    """The whole picture at the smallest size at which no crop loses detail."""
    factor = reduction(picture.size, keys, frame)
    size = ceil(picture.width * factor), ceil(picture.height * factor)
    return _pixels(picture.resize(size, _FILTERS[keys.interpolation]))


def cut(
    picture: Image.Image, keys: PictureKeys, frame: Frame, draws: Sequence[float] | None
) -> Array:
    """Crop and scale. Training gives five draws from [0, 1)."""
    if keys.resize:
        return _pixels(_middle(_resized(picture, keys.resize, keys), frame[1], frame[0]))
    size, aspect, turn, across, down = draws or (1.0, 0.0, 0.0, 0.0, 0.0)
    if (side := _side(picture.size, keys, size)) is not None:
        low, high = bounds(keys.aspect_ratio)
        stretch = (low + aspect * (high - low)) ** (0.5 if turn < 0.5 else -0.5) if draws else 1.0
        width = max(1, min(picture.width, round(side * stretch)))
        height = max(1, min(picture.height, round(side / stretch)))
        spare_x, spare_y = picture.width - width, picture.height - height
        if draws and keys.crop == "random":
            left, top = int(across * (spare_x + 1)), int(down * (spare_y + 1))
        else:
            left, top = spare_x // 2, spare_y // 2
        picture = picture.crop((left, top, left + width, top + height))
    return _scaled(picture, keys, frame)


def _resized(picture: Image.Image, sides: int | tuple[int, int], keys: PictureKeys) -> Image.Image:
    if isinstance(sides, int):
        short = min(picture.size)
        picture = _middle(picture, *(min(side, _LONGEST * short) for side in picture.size))
        sides = sides * picture.height // short, sides * picture.width // short
    return picture.resize(sides[::-1], _FILTERS[keys.interpolation])


def _middle(picture: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (picture.width - width) // 2, (picture.height - height) // 2
    return picture.crop((left, top, left + width, top + height))


def _scaled(picture: Image.Image, keys: PictureKeys, frame: Frame) -> Array:
    (height, width, _), method = frame, _FILTERS[keys.interpolation]
    if keys.scale_mode == "fill":
        return _pixels(picture.resize((width, height), method))
    if keys.scale_mode == "crop":
        return _pixels(ImageOps.fit(picture, (width, height), method))
    factor = min(width / picture.width, height / picture.height)
    across, down = (max(1, round(side * factor)) for side in picture.size)
    borders = [(spare // 2, spare - spare // 2) for spare in (height - down, width - across, 0)]
    return np.pad(_pixels(picture.resize((across, down), method)), borders, mode="edge")


def _pixels(picture: Image.Image) -> Array:
    return np.asarray(picture).reshape(picture.height, picture.width, -1)


def picture_of(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
