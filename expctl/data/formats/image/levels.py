"""Pictures of more than 8 bits: their true values, and which of these are black and white."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFile

from expctl.core.streams import Array

_SAMPLE_FORMAT, _SIGNED = 339, 2  # a tag of TIFF
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


@dataclass(frozen=True)
class Levels:
    """The least and the greatest value of some pictures."""

    low: float
    high: float
    floats: bool

    @classmethod
    def of(cls, values: Array) -> "Levels":
        return cls(float(values.min()), float(values.max()), values.dtype.kind == "f")

    @classmethod
    def joined(cls, parts: Iterable["Levels"]) -> "Levels":
        lows, highs, floats = zip(*((p.low, p.high, p.floats) for p in parts), strict=True)
        return cls(min(lows), max(highs), any(floats))

    @property
    def usual(self) -> tuple[float, float]:
        """Black and white, unless the config says otherwise."""
        return (0, 1) if self.floats else (0, 65535)

    @property
    def fit_usual(self) -> bool:
        """Whether the usual range neither clips the pictures nor leaves them dark or flat."""
        white = self.usual[1]
        dark, flat = 0 < self.high < white / 4, 0 < self.high - self.low < white / 32
        return self.low >= 0 and self.high <= white and not dark and not flat

    def pixel_range(self) -> str:
        """A value for that key which holds the pictures: a camera's bits, or round numbers."""
        if self.fit_usual:
            return str(list(self.usual))
        if not self.floats and 0 <= self.low <= self.high / 2:
            return f"[0, {2 ** int(self.high).bit_length() - 1}]"
        step = 10 ** np.floor(np.log10(self.high - self.low or abs(self.high)) - 1)
        low, high = np.floor(self.low / step) * step, np.ceil(self.high / step) * step
        return f"[{low:.10g}, {max(high, low + step):.10g}]"

    def __str__(self) -> str:
        kind = "float" if self.floats else "16-bit or 32-bit"
        return f"{kind} pixels from {self.low:g} to {self.high:g}"


def has_deep_colour(picture: ImageFile.ImageFile) -> bool:
    """Whether a picture that is not yet loaded has 16-bit channels, of which Pillow keeps 8."""
    return picture.mode in ("RGB", "RGBA") and any(
        _raw_mode(tile.args).startswith("RGB") and ";16" in _raw_mode(tile.args)
        for tile in picture.tile
    )


def take_low_bytes(picture: ImageFile.ImageFile) -> None:
    """Have a picture with deep colour load the other byte of each value."""

    def swapped(args: str | tuple[object, ...] | None) -> str | tuple[object, ...]:
        mode = _raw_mode(args)
        mode = mode[:-1] + _OTHER_BYTE[mode[-1]]
        return (mode, *args[1:]) if isinstance(args, tuple) else mode

    picture.tile = [tile._replace(args=swapped(tile.args)) for tile in picture.tile]


def _raw_mode(args: str | tuple[object, ...] | None) -> str:
    return str(args[0] if isinstance(args, tuple) and args else args)


def grey_values(picture: Image.Image) -> Array:
    """The grey values of a picture in one of Pillow's modes of 16 or 32 bits."""
    values = np.asarray(picture)
    if not np.isfinite(values).all():
        raise ValueError("some of its float pixels are NaN or infinite")
    signed = _SIGNED in getattr(picture, "tag_v2", {}).get(_SAMPLE_FORMAT, ())
    return values.view(np.uint32) if values.dtype == np.int32 and not signed else values


def in_eight_bits(values: Array, black: float, white: float) -> Array:
    """The values in 256 equal steps, so that the range 0 to 65535 keeps each one's high byte."""
    span = white - black + (values.dtype.kind != "f" and white - black >= 255)
    steps = (values.astype(np.float64) - black) * 256 / span
    pixels: Array = steps.clip(0, 255).astype(np.uint8)
    return pixels
