"""Pictures, from a folder for each class or from a map file. They are decoded once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from expctl.core.errors import ExpctlError, MalformedData, Problem
from expctl.core.progress import Advance
from expctl.core.streams import Array, Shape
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.encoders.pictures.encoder import DecodedPictures
from expctl.data.encoders.pictures.keys import Frame, bounds
from expctl.data.encoders.samples import Samples
from expctl.data.formats.image.keys import ImageKeys
from expctl.data.formats.image.kinds import PICTURES
from expctl.data.formats.media.format import ListedFiles
from expctl.data.formats.media.lists import Contents
from expctl.data.parsing.contents import hash_of
from expctl.data.parsing.parsed import Parsed
from expctl.data.parsing.threads import in_threads

if TYPE_CHECKING:
    from expctl.data.formats.image.levels import Levels

_MOST_PER_BLOCK = 256
_AFTER_DECODING = {"flip", "brightness", "contrast", "saturation", "mean", "bgr"}


class UnknownRange(ExpctlError):
    """Pictures of more than 8 bits do not say which of their values is white."""

    def __init__(self, path: str, stream: str, levels: "Levels") -> None:
        black, white = levels.usual
        super().__init__(
            f"the pictures of {path} have {levels}, which the usual range of {black} to {white} "
            "would clip or leave with no contrast; say which values are black and white, "
            f"as in reader.streams.{stream}.pixel_range: {levels.pixel_range()}"
        )
        self.path, self.levels = path, levels


class Images(ListedFiles[ImageKeys]):
    suffixes = (".map", "/")
    stream_keys = ImageKeys
    media = PICTURES

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        return super().claims(location) or (isinstance(location, str) and Path(location).is_dir())

    def stream_problems(self, name: str, keys: ImageKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        yield from keys.problems()

    @cached_property
    def _frames(self) -> dict[str, Frame]:
        """Height, width and channels of each stream of pictures."""
        pictures = {name: self.streams[name] for name in self.names}
        return {
            name: keys.frame(self.shape(name)) or self._first_frame()
            for name, keys in pictures.items()
            if not keys.categorical
        }

    def _first_frame(self) -> Frame:
        from expctl.data.formats.image.pixels import Loader

        loader = Loader()
        for entry in self._entries:
            with suppress(MalformedData):
                return loader.frame(entry)
        return 1, 1, 1  # Parsing says what is wrong with each.

    def recipe(self) -> Any:
        streams = {
            name: {k: v for k, v in self.settings(name).items() if k not in _AFTER_DECODING}
            for name in self.names
        }
        return [
            streams,
            self._frames,
            hash_of([entry.key for entry in self._entries]),
            self.encoding,
        ]

    def blocks(self, advance: Advance) -> Iterator[Block]:
        entries, count = self._entries, 0
        size = sum(prod(frame) for frame in self._frames.values())
        step = min(_MOST_PER_BLOCK, BLOCK_BYTES // (size + 1) + 1)
        levels: dict[str, list[Levels]] = {name: [] for name in self._frames}
        for block, read in in_threads(self._decoding(step, levels), range(0, len(entries), step)):
            self._add_labels(block, entries[count : count + len(block)])
            count += len(block)
            advance(read)
            yield block
        self._check_levels(levels)

    def _check_levels(self, levels: Mapping[str, list["Levels"]]) -> None:
        from expctl.data.formats.image.levels import Levels

        for name, found in levels.items():
            for floats in {part.floats for part in found}:
                whole = Levels.joined(part for part in found if part.floats == floats)
                if not (self.streams[name].pixel_range or whole.fit_usual):
                    raise UnknownRange(self.path, name, whole)

    def _decoding(
        self, step: int, levels: Mapping[str, list["Levels"]]
    ) -> Callable[[int], tuple[Block, int]]:
        """A function from a first record to its block of pictures, and the bytes read for it.

        It adds to `levels` those of each picture of more than 8 bits.
        """
        from expctl.data.formats.image.pixels import to_store

        contents = Contents()

        def decode(start: int) -> tuple[Block, int]:
            entries, read = self._entries[start : start + step], 0
            block = Block(np.array([e.place for e in entries]), keys=[e.key for e in entries])
            for name, frame in self._frames.items():
                pictures = [np.zeros(frame, np.uint8)] * len(entries)
                for record, entry in enumerate(entries):
                    try:
                        read += len(content := contents.of(entry))
                        pictures[record], deep = to_store(entry, content, self.streams[name], frame)
                        levels[name].extend([deep] if deep else [])
                    except MalformedData as error:
                        self._fault(block, record, entry, error)
                block.columns |= self._columns(name, start, pictures)
            return block, read

        return decode

    def _columns(self, name: str, start: int, pictures: list[Array]) -> dict[str, Column]:
        if not self.streams[name].varies_crop:
            return {name: Column(np.stack(pictures))}
        sizes = np.array([(start + at, *p.shape[:2]) for at, p in enumerate(pictures)], np.int64)
        offsets = offsets_of(np.array([picture.size for picture in pictures]))
        pixels = np.concatenate([picture.ravel() for picture in pictures])
        return {name: Column(sizes), _pixels_name(name): Column(pixels, offsets)}

    def shape_in_header(self, name: str) -> Shape | None:
        if self.streams[name].categorical:
            return None
        height, width, channels = frame = self._frames[name]
        return (channels, height, width) if self.streams[name].channels_first else frame

    def default_encoder(self, name: str) -> str:
        return "classes" if self.streams[name].categorical else "pictures"

    def parsing_steps(self, name: str) -> str | None:
        keys = self.streams[name]
        if keys.categorical or (frame := keys.frame(self.shape(name))) is None:
            return None
        colours = "grey" if frame[2] == 1 else "RGB"
        steps = [f"decode the picture to {colours} from 0 to 255, upright by its EXIF tag"]
        if keys.resize:
            size = (
                f"a short side of {keys.resize}, rounding the long one down"
                if isinstance(keys.resize, int)
                else "a height of {} and a width of {}".format(*keys.resize)
            )
            steps.append(f"scale it to {size}, with Pillow's {keys.interpolation} filter")
            steps.append(
                f"cut out its centre, with a height of {frame[0]} and a width of {frame[1]}"
            )
            return ", then ".join(steps)
        if ratio := keys.side_ratio or keys.area_ratio:
            whole = "its short side" if keys.side_ratio else "its area"
            steps.append(f"cut out a square at its centre, of {bounds(ratio)[1]:g} times {whole}")
        how = {
            "fill": "stretching it",
            "crop": "cutting its long side",
            "pad": "repeating its edge",
        }
        steps.append(
            f"scale it to a height of {frame[0]} and a width of {frame[1]} by "
            f"{how[keys.scale_mode]}, with Pillow's {keys.interpolation} filter"
        )
        return ", then ".join(steps)

    def samples(self, name: str, parsed: Parsed) -> Samples:
        samples = super().samples(name, parsed)
        if self.streams[name].categorical:
            return samples
        whole = parsed.column(_pixels_name(name)) if self.streams[name].varies_crop else None
        return DecodedPictures(**vars(samples), frame=self._frames[name], whole=whole)


def _pixels_name(stream: str) -> str:
    return f"{stream} pixels"
