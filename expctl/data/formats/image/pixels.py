"""Decoding one picture, with Pillow."""

import io
import struct
import zlib
from math import ceil

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from expctl.core.errors import MalformedData
from expctl.core.streams import Array
from expctl.data.encoders.pictures.crops import cut, reduction, shrunk
from expctl.data.encoders.pictures.keys import Frame
from expctl.data.formats.image.keys import ImageKeys
from expctl.data.formats.image.kinds import FORMATS, UNREAD_SUFFIXES
from expctl.data.formats.image.levels import (
    Levels,
    grey_values,
    has_deep_colour,
    in_eight_bits,
    take_low_bytes,
)
from expctl.data.formats.media.lists import Contents, Entry

_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, KeyError, TypeError, RuntimeError),
    *(struct.error, zlib.error, Image.DecompressionBombError),
)


class Loader(Contents):
    """Reads pictures, in any thread."""

    def frame(self, entry: Entry) -> Frame:
        """The picture's own size and channels."""
        picture, _ = _decode(entry, self.of(entry), None)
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
    return shrunk(picture, keys, frame), levels


def _decode(
    entry: Entry, content: bytes, use: tuple[ImageKeys, Frame] | None
) -> tuple[Image.Image, Levels | None]:
    """The picture upright, in 8 bits of grey or RGB, with white behind what is transparent."""
    name = entry.member or entry.path
    try:
        if name.lower().endswith(UNREAD_SUFFIXES):  # A camera's raw file would give its thumbnail.
            raise UnidentifiedImageError
        file = _opened(content)
        if use and not use[0].resize:  # JPEG decodes much faster at a fraction of its size.
            factor = 2 * reduction(file.size, *use)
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
