"""PNG files: a folder for each node, with a picture for each sample."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageColor

from expctl.core.errors import ExpctlError
from expctl.core.files import replacing_folder
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.writers.base import Minibatch, Output, Request, Writer
from expctl.data.writers.samples import blocks, record_offsets

log = logging.getLogger(__name__)

MOST_CLASSES = 256
_CHANNELS = (1, 3, 4)
_OWN_FILE = re.compile(r"\d{6,}(-\d{4,})?(\..*)?\.png")
_LONGEST_KEY = 50
_NOTABLY_CLIPPED = 0.01
_GOLDEN_ANGLE = 137.5
_PALETTE = [
    level
    for index in range(MOST_CLASSES)
    for level in ImageColor.getrgb(f"hsv({index * _GOLDEN_ANGLE % 360}, 70%, {index and 95}%)")
]
"""Black for class 0, and hues that are far apart for classes that are near."""


def why_no_picture(output: Output) -> str | None:
    """Why samples of this shape cannot be written as pictures, if they cannot."""
    shape = output.shape
    if output.kind == "category":
        fits = len(shape) == 3 and 1 < shape[2] <= MOST_CLASSES
        wanted = f"[height, width, classes], with 2 to {MOST_CLASSES} classes"
    else:
        fits = len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS)
        wanted = "[height, width], or [height, width, channels] with 1, 3 or 4 channels"
    return None if fits else f"{output.name} is {list(shape)}, but a picture is {wanted}"


def obstacle(folder: Path) -> str | None:
    """Why a folder of pictures cannot take the place of what is there."""
    if folder.is_file():
        return f"{folder} is a file, but pictures need a folder"
    for entry in folder.iterdir() if folder.is_dir() else ():
        if not (entry.is_file() and _OWN_FILE.fullmatch(entry.name)):
            return f"{folder} holds {entry.name}, which would be lost; choose another path"
    return None


class PngWriter(Writer):
    """Names each picture by its record's number or row, then its step, then its record's key."""

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        for folder in request.files:
            if reason := obstacle(Path(folder)):
                raise ExpctlError(reason)
        self._folders = [stack.enter_context(replacing_folder(path)) for path in request.files]
        for scratch in self._folders:
            scratch.mkdir()
        self._records: Counter[str] = Counter()
        self._values: Counter[str] = Counter()
        self._clipped: Counter[str] = Counter()

    def write(self, minibatch: Minibatch) -> None:
        for output, folder in zip(self.request.outputs, self._folders, strict=True):
            if (column := minibatch.values.get(output.name)) is None:
                continue
            samples = (row.reshape(output.shape) for block in blocks(column.rows) for row in block)
            for name, sample in zip(self._names(output, column, minibatch), samples, strict=True):
                if np.isnan(sample).any():
                    raise ExpctlError(f"{output.name} is NaN in the picture {name}")
                self._picture(output, sample).save(folder / f"{name}.png")
            self._records[output.name] += len(column)

    def finish(self) -> None:
        for name, count in self._values.items():
            if (share := self._clipped[name] / count) > _NOTABLY_CLIPPED:
                message = "%.0f%% of the values of %s are outside format.pixel_range, and clipped"
                log.warning(message, 100 * share, name)

    def _names(self, output: Output, column: Column, minibatch: Minibatch) -> Iterator[str]:
        numbers = self._records[output.name] + 1 + np.arange(len(column))
        if output.per_record and (rows := minibatch.rows) is not None:
            numbers = rows.dense()[record_offsets(rows)[:-1]]
        keys = minibatch.keys if output.per_record else None
        for record, steps in enumerate(np.diff(record_offsets(column))):
            key = f".{_in_a_name(keys[record])}" if keys else ""
            for step in range(steps):
                yield f"{int(numbers[record]):06}{f'-{step:04}' if output.axis else ''}{key}"

    def _picture(self, output: Output, sample: Array) -> Image.Image:
        if output.kind == "category":
            classes = sample.shape[-1] - 1 - sample[..., ::-1].argmax(axis=-1)
            picture = Image.fromarray(classes.astype(np.uint8))
            picture.putpalette(_PALETTE)
            return picture
        assert self.request.format.pixel_range is not None
        black, white = self.request.format.pixel_range
        levels = np.rint((sample.astype(np.float64) - black) * 255 / (white - black))
        pixels = levels.clip(0, 255)
        self._values[output.name] += levels.size
        self._clipped[output.name] += int(np.count_nonzero(levels != pixels))
        is_grey = sample.shape[2:] == (1,)
        return Image.fromarray((pixels[..., 0] if is_grey else pixels).astype(np.uint8))


def _in_a_name(key: str) -> str:
    """A key's last part, without what a file system may refuse."""
    return re.sub(r"[^\w.-]", "_", PurePosixPath(key).stem)[:_LONGEST_KEY]
