"""IDX, the format of MNIST: one array to a file, so a data set names a file for each stream."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.blocks import BLOCK_BYTES, Block
from expctl.data.format import MissingStream
from expctl.data.formats.arrays.base import (
    ArrayFormat,
    StoredArray,
    add_rows,
    regular_steps,
    same_count,
)
from expctl.data.opening import open_bytes, read_exactly

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class Idx(ArrayFormat):
    @classmethod
    def claims(cls, location: str | Mapping[str, str]) -> bool:
        paths = [location] if isinstance(location, str) else location.values()
        return any(re.search(r"[-.]idx\d?(-\w+)?(\.gz)?$", path.lower()) for path in paths)

    @property
    def path(self) -> str:
        return " and ".join(self.paths().values())

    def location_problem(self) -> str | None:
        missing = [part for part in map(self._part, self.names) if part not in self.paths()]
        if isinstance(self.location, str) and len(self.names) > 1:
            return f"give a file for each stream: {{{': ..., '.join(self.names)}: ...}}"
        return f"has no file for the stream {', '.join(missing)}" if missing else None

    def paths(self) -> dict[str, str]:
        files = super().paths()
        return {part: files[part] for part in map(self._part, self.names) if part in files}

    def _part(self, name: str) -> str:
        return "" if isinstance(self.location, str) else self.streams[name].alias or name

    def blocks(self, advance: Advance) -> Iterator[Block]:
        with ExitStack() as stack:
            arrays = {}
            for name in self.names:
                if (part := self._part(name)) not in (files := super().paths()):
                    key = f"reader.streams.{name}"
                    raise MissingStream(key, "the data set", "file", part, files)
                path = files[part]
                arrays[name] = _array(path, stack.enter_context(open_bytes(path, advance)))
            count = same_count({array.title: array.shape[0] for array in arrays.values()})
            step = max(1, BLOCK_BYTES // (8 + sum(array.row_bytes for array in arrays.values())))
            for start in range(0, count, step):
                block = Block(np.arange(start, min(count, start + step)) + 1)
                for name, array in arrays.items():
                    rows = array.read(len(block))
                    if self.streams[name].axis:
                        add_rows(block, self, name, *regular_steps(rows))
                    else:
                        add_rows(block, self, name, rows)
                yield block
            for array in arrays.values():
                array.check_end()


def _array(path: str, file: BinaryIO) -> StoredArray:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 0 < magic[3] < 32:
        raise MalformedData(f"{path}, byte 0: expected an IDX header, such as 00 00 08 03")
    if (sizes := read_exactly(file, 4 * magic[3])) is None:
        raise MalformedData(f"{path}, byte 4: the file ends within its {magic[3]} dimensions")
    shape = struct.unpack(f">{magic[3]}I", sizes)
    if 0 in shape[1:]:
        raise MalformedData(f"{path}, byte 4: samples of shape {list(shape[1:])} hold nothing")
    return StoredArray(path, file, np.dtype(_TYPES[magic[2]]), shape)
