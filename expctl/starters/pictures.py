"""The experiment that `expctl init` writes for a folder of pictures, or a list of them."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import median_low
from typing import Any, Self

from expctl.core.errors import MalformedData
from expctl.data.encoders.pictures.keys import Frame
from expctl.data.formats.image.format import UnknownRange
from expctl.data.formats.image.kinds import PICTURES
from expctl.data.formats.image.pixels import Loader
from expctl.data.formats.media.lists import Entry
from expctl.starters.dry_read import Findings
from expctl.starters.experiment import AS_CLASS, Starter, adam, epochs_for, reader_keys
from expctl.starters.folders import Folders, classes_of
from expctl.starters.request import StarterRequest
from expctl.starters.tables.targets import ending, objective

LONGEST_SIDE = 64
"""Larger pictures are scaled down, so that a first run needs no GPU."""

_MINIBATCH = 32

_IMAGE = """\
  image:
    shape: {shape}  # height, width and channels, to which each picture is scaled
{keys}\
    # flip: true  # also train on mirror images, if those are of the same class
"""

_NETWORK = """\
vars:
  filters: 16
  hidden: 64
macros:
  halve(x, n): max_pool(relu(conv(x, n, 3, pad=true)), 2)
nodes:  # expressions, in any order
  c0: image / 127.5 - 1  # pixels are 0 to 255, also for an exported model
{stages}\
  h: relu(dense(dropout(c{last}, rate=0.3), hidden))
"""


@dataclass(frozen=True)
class PictureFolders:
    """Pictures in classes, as the reader has found them."""

    folders: Folders
    image: Mapping[str, Any]
    """The keys of their stream."""
    found: Findings
    pixel_range: str | None

    @classmethod
    def of(cls, request: StarterRequest, image: Mapping[str, Any] | None = None) -> Self:
        folders = Folders.of(request, PICTURES, "image", "pictures")
        image = image or {"shape": _shape(folders.sample)}
        return cls(folders, image, *_read(folders, image))

    def starter(self, network: str, sgd: str) -> Starter:
        """`network` goes as far as the node `h`."""
        folders, found, shape = self.folders, self.found, self.image["shape"]
        notes = [f"They are read as {shape[0]} × {shape[1]} {'grey' if shape[2] == 1 else 'RGB'}."]
        keys = reader_keys({key: value for key, value in self.image.items() if key != "shape"})
        if levels := self.pixel_range:
            notes.append(f"They have more than 8 bits; black and white are taken to be {levels}.")
            keys += f"pixel_range: {levels}  # black and white\n"
        image = _IMAGE.format(shape=list(shape), keys=textwrap.indent(keys, "    "))
        exports = find_spec("onnx") is not None
        if not exports:
            notes.append("For an ONNX file, install the extra onnx and add export to `command`.")
        targets = classes_of(found)
        return Starter(
            purpose=folders.purpose(found),
            notes=folders.all_notes(found, *notes),
            reader=folders.reader(found, image),
            network=network + ending(targets, class_weights=False, members=False),
            writing="sequence_keys: true  # each picture's name\n" + AS_CLASS,
            new="FOLDER",
            sgd=sgd,
            objective=objective(targets),
            commands=["train", "test", "write", *["export"] * exports],
        )


def for_pictures(request: StarterRequest) -> Starter:
    pictures = PictureFolders.of(request)
    sgd = adam(_MINIBATCH, epochs_for(500, _MINIBATCH, pictures.found.records), 0.001)
    return pictures.starter(_network(min(pictures.image["shape"][:2])), sgd)


def _shape(entries: Sequence[Entry]) -> Frame:
    """That of a typical picture, in colour if any is."""
    frames, loader = [], Loader()
    for entry in entries:
        with suppress(MalformedData):
            frames.append(loader.frame(entry))
    heights, widths, channels = zip(*frames or [(1, 1, 1)], strict=True)
    height, width = median_low(heights), median_low(widths)
    if (longest := max(height, width)) > LONGEST_SIDE:
        height, width = (8 * max(1, round(LONGEST_SIDE / 8 * n / longest)) for n in (height, width))
    return height, width, max(channels)


def _read(folders: Folders, image: Mapping[str, Any]) -> tuple[Findings, str | None]:
    """Also gives the `pixel_range`, if the training file needs one."""
    try:
        return folders.read(image=image), None
    except UnknownRange as unknown:
        from_train = unknown.path == str(folders.files["train"])
        written = unknown.levels.pixel_range() if from_train else str(list(unknown.levels.usual))
        return folders.read(image={**image, "pixel_range": json.loads(written)}), written


def _network(side: int) -> str:
    """Halves the picture until its short side is below 8."""
    count = max(0, side.bit_length() - 3)
    widths = ["filters", "2 * filters", "4 * filters", "4 * filters"][:count]
    stages = "".join(f"  c{n + 1}: halve(c{n}, {width})\n" for n, width in enumerate(widths))
    return _NETWORK.format(stages=stages, last=count)
