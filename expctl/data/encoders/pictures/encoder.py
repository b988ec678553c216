"""What is done to decoded pictures as they are taken: crop, flip, colour, mean and layout."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import prod

import numpy as np

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.randomness import keys_for
from expctl.core.streams import Array, Stream
from expctl.data.columns import Column
from expctl.data.dataset import Variation
from expctl.data.encoders.base import Encoder
from expctl.data.encoders.pictures.keys import Frame, PictureKeys
from expctl.data.encoders.samples import Samples, TrainingData
from expctl.data.encoders.translation import RawInputs
from expctl.data.opening import open_text, reading_errors
from expctl.data.parsing.threads import in_threads

_CROP, _FLIP, _COLOUR, _DRAWS = slice(0, 5), 5, slice(6, 9), 9
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class DecodedPictures(Samples):
    """A sample is a picture in its frame or, if crops vary, its record, height and width."""

    frame: Frame
    whole: Column | None = None
    """If crops vary, the pixels of each record's whole picture, end to end."""


class Pictures(Encoder[PictureKeys, DecodedPictures]):
    """Takes RGB or grey pixels from 0 to 255."""

    stream_keys = PictureKeys

    def fit(self, train: TrainingData[DecodedPictures]) -> Stream:
        if self.keys.mean_file is None:
            return self.stream
        mean = self._mean(self.keys.frame(self.stream.shape) or train.layout.frame)
        assert mean is not None
        return replace(self.stream, encoding={"mean": mean.tolist()})

    @property
    def is_fitted(self) -> bool:
        return self.stream.shape is not None

    @cached_property
    def _mean(self) -> Callable[[Frame], Array | None]:
        def mean(frame: Frame) -> Array | None:
            values = _mean(self.name, self.keys, frame)
            values = self.stream.encoding.get("mean") if values is None else values
            return None if values is None else np.array(values, self.real)

        return cache(mean)

    def prepare(self, samples: DecodedPictures) -> DecodedPictures:
        self.check_size(prod(samples.frame), "values a picture", samples.origin)
        self._mean(samples.frame)
        return samples

    def encode(self, samples: DecodedPictures, variation: Variation | None) -> Column:
        rows, mean = samples.column.dense(), self._mean(samples.frame)
        draws = None if variation is None else _draws(variation, self.name)
        result = np.empty((len(rows), *self.shape), "u1" if mean is None else mean.dtype)
        step = max(1, _VALUES_AT_ONCE // prod(self.shape))

        def fill(start: int) -> None:
            part = slice(start, start + step)
            own = None if draws is None else draws[part]
            pictures = self._changed(self._cropped(samples, rows[part], own), own, mean)
            result[part] = pictures.reshape(-1, *self.shape)

        list(in_threads(fill, range(0, len(rows), step)))
        return Column(result)

    def to_onnx(self, inputs: RawInputs) -> str | None:
        if (frame := self.keys.frame(self.keys.shape or self.shape)) is None:
            return None
        pictures = inputs.numbers(self.name, frame)
        if self.keys.bgr:
            pictures = inputs("Gather", pictures, list(reversed(range(frame[2]))), axis=3)
        if (mean := self._mean(frame)) is not None:
            pictures = inputs("Sub", pictures, mean)
        if self.keys.channels_first:
            pictures = inputs("Transpose", pictures, perm=[0, 3, 1, 2])
        return inputs.shaped(pictures, self.shape)

    def _changed(self, pictures: Array, draws: Array | None, mean: Array | None) -> Array:
        keys = self.keys
        if draws is not None and keys.flip:
            pictures = pictures.copy()
            mirrored = draws[:, _FLIP] < 0.5
            pictures[mirrored] = pictures[mirrored, :, ::-1]
        if draws is not None and (keys.brightness or keys.contrast or keys.saturation):
            pictures = _recoloured(pictures, keys, 2 * draws[:, _COLOUR] - 1)
        if keys.bgr:
            pictures = pictures[..., ::-1]
        if mean is not None:
            pictures = pictures - mean
        return pictures.transpose(0, 3, 1, 2) if keys.channels_first else pictures

    def _cropped(self, samples: DecodedPictures, rows: Array, draws: Array | None) -> Array:
        from expctl.data.encoders.pictures.crops import cut, picture_of

        if (whole := samples.whole) is None:
            return rows
        assert whole.offsets is not None
        crops = np.empty((len(rows), *samples.frame), np.uint8)
        for at, (record, height, width) in enumerate(rows.tolist()):
            pixels = whole.dense()[whole.offsets[record] : whole.offsets[record + 1]]
            own = None if draws is None else draws[at, _CROP].tolist()
            picture = picture_of(pixels.reshape(height, width, -1))
            crops[at] = cut(picture, self.keys, samples.frame, own)
        return crops


def _draws(variation: Variation, stream: str) -> Array:
    """[records, draws] from [0, 1), by each record's place."""
    counters = variation.places.astype(np.int64)[:, None] * _DRAWS + np.arange(_DRAWS)
    return keys_for(variation.seed, f"image {stream}", counters) / 2.0**32


def _recoloured(pictures: Array, keys: PictureKeys, draws: Array) -> Array:
    """clip(x·(1 + contrast) + brightness·mean(x)), then HSV's saturation times 1 + saturation."""
    radii = np.array([keys.brightness, keys.contrast, keys.saturation])
    brightness, contrast, saturation = (draws * radii).astype("f4").T[:, :, None, None, None]
    mean = pictures.mean(axis=(1, 2, 3), keepdims=True).astype("f4")
    values = np.clip(pictures * (1 + contrast) + brightness * mean, 0, 255)
    if keys.saturation and pictures.shape[3] == 3:
        red, green, blue = np.split(values, 3, axis=3)
        top, bottom = (
            np.maximum(np.maximum(red, green), blue),
            np.minimum(np.minimum(red, green), blue),
        )
        factor = np.minimum(1 + saturation, top / np.maximum(top - bottom, 1e-6))
        values = top - (top - values) * factor
    rounded: Array = np.rint(values).astype(np.uint8)
    return rounded


def _mean(name: str, keys: PictureKeys, frame: Frame) -> Array | None:
    """Broadcasts over [height, width, channels], with the channels in their final order."""
    if keys.mean_file is None:
        if isinstance(keys.mean, tuple) and frame[2] == 1:
            raise ExpctlError(f"reader.streams.{name}.mean has 3 channels, but the pictures 1")
        return None if keys.mean is None else np.array(keys.mean)
    path, from_cntk = keys.mean_file, not keys.mean_file.lower().endswith(".npy")
    values = _read_xml(path) if from_cntk else _read_npy(path)
    if values.size != prod(frame) or not np.isfinite(values).all():
        expected = f"the {prod(frame)} finite values of a picture of {name}"
        raise MalformedData(f"{path} has {values.size} values; expected {expected}")
    if from_cntk:
        return values.reshape(frame)[..., :: 1 if keys.bgr else -1]
    if keys.channels_first:
        return values.reshape(frame[2], *frame[:2]).transpose(1, 2, 0)
    return values.reshape(frame)


def _read_npy(path: str) -> Array:
    try:
        with reading_errors(path):
            return np.array(np.load(path, mmap_mode="r", allow_pickle=False), np.float64)
    except (ValueError, TypeError) as error:
        raise MalformedData(f"{path} is no .npy file of numbers: {error}") from error


def _read_xml(path: str) -> Array:
    """OpenCV's matrix `MeanImg`: row by row, with each pixel's blue, green and red together."""
    with open_text(path) as file:
        found = re.search(r"<data>([^<]*)</data>", file.read().partition("<MeanImg")[2])
    try:
        return np.array(found[1].split() if found else [], np.float64)
    except ValueError as error:
        raise MalformedData(f"{path}: MeanImg holds what is no number: {error}") from error
