"""The keys of a stream of pictures."""

from collections.abc import Iterator
from typing import Annotated

from expctl.core.errors import Problem
from expctl.data.encoders.pictures.keys import PictureKeys
from expctl.data.formats.media.format import ListedKeys
from expctl.data.keys import one_error

_RIVALS = (
    ("side_ratio", "area_ratio"),
    ("mean", "mean_file"),
    *(("resize", key) for key in ("side_ratio", "area_ratio", "scale_mode")),
)


class ImageKeys(PictureKeys, ListedKeys):
    pixel_range: Annotated[tuple[float, float], one_error("[black, white]")] | None = None
    """image: the values of black and white in pictures of more than 8 bits, such as [0, 4095].

    Default: [0, 1] for floats and [0, 65535] for whole numbers, if the pictures fit that.
    """

    def problems(self) -> Iterator[Problem]:
        given = self.model_dump(exclude_defaults=True)
        if self.sequence:
            yield Problem("sequence", "a record is one picture")
        if self.categorical:
            for key in given.keys() - ListedKeys.model_fields.keys():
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
        if self.resize:
            height, width = self.resize if isinstance(self.resize, tuple) else [self.resize] * 2
            if frame is None or frame[0] > height or frame[1] > width:
                yield Problem("resize", "needs a shape that is no larger, to cut from the centre")
        for first, second in _RIVALS:
            if first in given and second in given:
                yield Problem(second, f"give {first} or {second}, not both")
        for key in ("crop", "aspect_ratio"):
            if key in given and not (self.side_ratio or self.area_ratio):
                yield Problem(key, "needs side_ratio or area_ratio, for the size of the crop")
        for key in ("saturation", "bgr"):
            if key in given and frame and frame[2] == 1:
                yield Problem(key, "does nothing for grey pictures")
