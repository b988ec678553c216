"""Pictures, from a folder for each class or from a map file. They are decoded once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from expctl.core.errors import MalformedData, Problem
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import Array, Stream
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.columns import Column, offsets_of
from expctl.data.contents import hash_of
from expctl.data.decoders import Decoder
from expctl.data.format import Format, Scan
from expctl.data.formats.image_keys import ImageKeys
from expctl.data.formats.image_lists import Entry, list_folder, read_map
from expctl.data.parsed import Parsed
from expctl.data.threads import in_threads

_MOST_PER_BLOCK = 256
_AFTER_DECODING = {"flip", "brightness", "contrast", "saturation", "mean", "bgr"}


class Images(Format[Options, ImageKeys]):
    suffixes = (".map", "/")
    stream_keys = ImageKeys

    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        return super().claims(location) or (isinstance(location, str) and Path(location).is_dir())

    def stream_problems(self, name: str, keys: ImageKeys) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        yield from keys.problems()

    @cached_property
    def _in_folder(self) -> bool:
        return Path(self.path).is_dir()

    @cached_property
    def _entries(self) -> list[Entry]:
        return list_folder(self.path) if self._in_folder else read_map(self.path)

    @cached_property
    def _frames(self) -> dict[str, tuple[int, int, int]]:
        """Height, width and channels of each stream of pictures."""
        pictures = {name: self.streams[name] for name in self.names}
        return {
            name: keys.frame(self.shape(name)) or self._first_frame()
            for name, keys in pictures.items()
            if not keys.categorical
        }

    def _first_frame(self) -> tuple[int, int, int]:
        from expctl.data.formats.image_pixels import Loader

        loader = Loader()
        for entry in self._entries:
            with suppress(MalformedData):
                return loader.frame(entry)
        return 1, 1, 1  # Parsing says what is wrong with each.

    def inputs(self) -> list[str]:
        listed = list(dict.fromkeys(entry.path for entry in self._entries))
        return listed if self._in_folder else [self.path, *listed]

    def recipe(self) -> Any:
        streams = {
            name: {k: v for k, v in self.settings(name).items() if k not in _AFTER_DECODING}
            for name in self.names
        }
        return [streams, self._frames, hash_of([entry.key for entry in self._entries])]

    def where(self, place: int) -> str:
        return self._entries[place].path if self._in_folder else super().where(place)

    def blocks(self, advance: Advance) -> Iterator[Block]:
        entries, count = self._entries, 0
        size = sum(prod(frame) for frame in self._frames.values())
        step = min(_MOST_PER_BLOCK, BLOCK_BYTES // (size + 1) + 1)
        for block, read in in_threads(self._decoding(step), range(0, len(entries), step)):
            labels = [entry.label for entry in entries[count : count + len(block)]]
            for name in self.names:
                if self.streams[name].categorical:
                    block.add_codes(name, self.vocabularies[name].codes(labels))
            count += len(block)
            advance(read)
            yield block

    def _decoding(self, step: int) -> Callable[[int], tuple[Block, int]]:
        """A function from a first record to its block of pictures, and the bytes read for it."""
        from expctl.data.formats.image_pixels import Loader, to_store

        loader = Loader()

        def decode(start: int) -> tuple[Block, int]:
            entries, read = self._entries[start : start + step], 0
            block = Block(np.array([e.place for e in entries]), keys=[e.key for e in entries])
            for name, frame in self._frames.items():
                pictures = [np.zeros(frame, np.uint8)] * len(entries)
                for record, entry in enumerate(entries):
                    try:
                        read += len(content := loader.content(entry))
                        pictures[record] = to_store(entry, content, self.streams[name], frame)
                    except MalformedData as error:
                        own = str(error).replace(f" {entry.path}:", " it:")
                        block.fault(record, own if self._in_folder else str(error))
                block.columns |= self._columns(name, start, pictures)
            return block, read

        return decode

    def _columns(self, name: str, start: int, pictures: list[Array]) -> dict[str, Column]:
        from expctl.data.formats.image_changes import pixels_name

        if not self.streams[name].varies_crop:
            return {name: Column(np.stack(pictures))}
        sizes = np.array([(start + at, *p.shape[:2]) for at, p in enumerate(pictures)], np.int64)
        offsets = offsets_of(np.array([picture.size for picture in pictures]))
        pixels = np.concatenate([picture.ravel() for picture in pictures])
        return {name: Column(sizes), pixels_name(name): Column(pixels, offsets)}

    def learn(self, name: str, scan: Callable[[], Scan]) -> Stream:
        keys = self.streams[name]
        if keys.categorical or self.shape(name) is not None:
            return super().learn(name, scan)
        height, width, channels = frame = self._frames[name]
        shape = (channels, height, width) if keys.channels_first else frame
        return replace(self.declare(keys), shape=shape)

    def decoder(self, name: str, stream: Stream, parsed: Parsed) -> Decoder:
        from expctl.data.formats.image_changes import Pictures

        if self.streams[name].categorical:
            return super().decoder(name, stream, parsed)
        self.check_size(name, stream, prod(self._frames[name]), "values a picture")
        return Pictures(name, stream, parsed, self.streams[name], self._frames[name], self.real)
