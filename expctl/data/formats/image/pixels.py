"""Decoding, cropping and scaling one picture, with Pillow."""

import io
import struct
import zipfile
import zlib
from collections.abc import Sequence
from functools import cache
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from expctl.core.errors import MalformedData
from expctl.core.streams import Array
from expctl.data.formats.image.keys import ImageKeys, bounds
from expctl.data.formats.image.levels import (
    Levels,
    grey_values,
    has_deep_colour,
    in_eight_bits,
    take_low_bytes,
)
from expctl.data.formats.image.lists import FORMATS, UNREAD_SUFFIXES, Entry

Frame = tuple[int, int, int]

_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, KeyError, TypeError, RuntimeError),
    *(struct.error, zlib.error, zipfile.BadZipFile, Image.DecompressionBombError),
)
_FILTERS = {
    "linear": Image.Resampling.BILINEAR,
    "nearest": Image.Resampling.NEAREST,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}


class Loader:
    """Decodes pictures, in any thread."""

    def __init__(self) -> None:
        self._archive = cache(zipfile.ZipFile)

    def content(self, entry: Entry) -> bytes:
        try:
            if entry.member:
                return self._archive(entry.path).read(entry.member)
            return Path(entry.path).read_bytes()
        except _ERRORS as error:
            reason = getattr(error, "strerror", None) or error
            raise MalformedData(f"cannot read {entry.path}: {reason}") from error

    def frame(self, entry: Entry) -> Frame:
        """The picture's own size and channels."""
        picture, _ = _decode(entry, self.content(entry), None)
        return picture.height, picture.width, 1 if picture.mode == "L" else 3


def to_store(
    entry: Entry, content: bytes, keys: ImageKeys, frame: Frame
) -> tuple[Array, Levels | None]:
    """The final picture, or, if crops will vary, all of it at a size that loses no detail.

    A picture of more than 8 bits comes with the levels that it had.
    """
    picture, levels = _decode(entry, content, (keys, frame))
    picture = picture.convert("L" if frame[2] == 1 else "RGB")
    if not keys.varies_crop:
        return cut(picture, keys, frame, None), levels
    factor = _reduction(picture.size, keys, frame)
    size = ceil(picture.width * factor), ceil(picture.height * factor)
    return _pixels(picture.resize(size, _FILTERS[keys.interpolation])), levels


def _decode(
    entry: Entry, content: bytes, use: tuple[ImageKeys, Frame] | None
) -> tuple[Image.Image, Levels | None]:
    """Upright, in 8 bits of grey or RGB, with white behind what is transparent."""
    name = entry.member or entry.path
    try:
        if name.lower().endswith(UNREAD_SUFFIXES):  # A camera's raw file would give its thumbnail.
            raise UnidentifiedImageError
        file = _opened(content)
        if use:  # JPEG decodes much faster at a fraction of its size.
            factor = 2 * _reduction(file.size, *use)
            file.draft(None, (ceil(file.width * factor), ceil(file.height * factor)))
        picture, levels = _shallow(file, content, use[0].pixel_range if use else None)
        mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert(mode), levels
    except UnidentifiedImageError as error:
        reason = f"it is none of {', '.join(FORMATS)}"
        if name.lower().endswith((".tif", ".tiff")):
            reason += ", or a TIFF of 64 bits, of float colours or of more than 4 channels"
        raise MalformedData(f"cannot decode {name}: {reason}") from error
    except _ERRORS as error:
        raise MalformedData(f"cannot decode {name}: {error}") from error


def _opened(content: bytes) -> ImageFile.ImageFile:
    file = Image.open(io.BytesIO(content), formats=list(FORMATS))
    if file.format == "TIFF" and (pages := getattr(file, "n_frames", 1)) > 1:
        size = file.size
        file.seek(1)
        if file.size == size:  # A smaller page is a preview.
            raise ValueError(f"it is a stack of {pages} pictures; save each as a file of its own")
        file.seek(0)
    return file


def _upright(picture: Image.Image) -> Image.Image:
    picture.load()
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _shallow(
    file: ImageFile.ImageFile, content: bytes, pixel_range: tuple[float, float] | None
) -> tuple[Image.Image, Levels | None]:
    """The picture in 8 bits, and its levels if it had more."""
    if has_deep_colour(file):
        take_low_bytes(again := _opened(content))
        high, low = (np.asarray(_upright(part), np.uint16)[..., :3] for part in (file, again))
        values = high << 8 | low
    elif file.mode.startswith(("I", "F")):
        values = grey_values(_upright(file))
    else:
        return _upright(file), None
    levels = Levels.of(values)
    picture = Image.fromarray(in_eight_bits(values, *(pixel_range or levels.usual)))
    if file.mode == "RGBA":
        picture.putalpha(file.getchannel("A"))
    return picture, levels


def _side(size: tuple[int, int], keys: ImageKeys, draw: float) -> float | None:
    """Of the crop as a square, at a point from 0 to 1 in the range of ratios."""
    if (ratio := keys.side_ratio or keys.area_ratio) is None:
        return None
    low, high = bounds(ratio)
    share = low + draw * (high - low)
    return min(size) * share if keys.side_ratio else sqrt(size[0] * size[1] * share)


def _reduction(size: tuple[int, int], keys: ImageKeys, frame: Frame) -> float:
    """How far a picture can shrink before its smallest crop is smaller than the frame."""
    low, high = bounds(keys.aspect_ratio)
    smallest = min(min(size), _side(size, keys, 0) or min(size)) / sqrt(max(high, 1 / low))
    return min(1.0, max(frame[:2]) / max(smallest, 1e-9))


def cut(
    picture: Image.Image, keys: ImageKeys, frame: Frame, draws: Sequence[float] | None
) -> Array:
    """Crop and scale. Training gives five draws from [0, 1)."""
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


def _scaled(picture: Image.Image, keys: ImageKeys, frame: Frame) -> Array:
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
