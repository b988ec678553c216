"""HTK's three kinds of file: the script, the features and the master label file."""

import re
import struct
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path, PurePosixPath
from sys import intern

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.streams import Array
from expctl.data.opening import listed_path, open_text, reading_errors

_SCRIPT_LINE = re.compile(r"(?:([^=\0]+)=)?([^\[\0]+)(?:\[ *(\d{1,10}) *, *(\d{1,10}) *\])?")
_SEGMENT = re.compile(r"(\d{1,18})(?:\.\d*)?\s+(\d{1,18})(?:\.\d*)?\s+(\S+)(?:\s+(\d+)$)?")
_HEADER_BYTES = 12
_COMPRESSED = 0x400
_FRAME_TIME = 100_000
"""10 ms, in HTK's unit of 100 ns."""


@dataclass(frozen=True)
class Utterance:
    line: int
    key: str
    path: str | None
    """None if the line is malformed."""
    span: tuple[int, int] | None = None
    """The first and last frame."""


def _key(name: str) -> str:
    return re.sub(r"\.[^./]*$", "", name.strip().replace("\\", "/").removeprefix("*/"))


def read_script(path: str) -> list[Utterance]:
    utterances, resolve = [], cache(partial(listed_path, listing=path))
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if found := _SCRIPT_LINE.fullmatch(line.strip()):
                span = (int(found[3]), int(found[4])) if found[3] else None
                key = _key(found[1] or found[2])
                utterances.append(Utterance(number, key, resolve(found[2].strip()), span))
            elif line.strip():
                utterances.append(Utterance(number, "", None))
    return utterances


def read_features(utterance: Utterance) -> Array:
    """[frames, dimension]"""
    if (path := utterance.path) is None:
        raise MalformedData("expected path, key=path or key=archive[first,last]")
    with reading_errors(path), Path(path).open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES:
            raise MalformedData(f"{path} ends within HTK's header of {_HEADER_BYTES} bytes")
        order = min("><", key=lambda order: struct.unpack_from(f"{order}I", header, 4))
        count, _, size, kind = struct.unpack(f"{order}IIHH", header)
        stored = np.dtype(order + ("i2" if kind & _COMPRESSED else "f4"))
        if not size or size % stored.itemsize or (kind & _COMPRESSED and count < 4):
            raise MalformedData(f"{path}, byte 8: {count} frames of {size} bytes are not HTK's")
        if (held := Path(path).stat().st_size - _HEADER_BYTES) < count * size:
            promised = f"its header promises {count} frames of {size} bytes"
            raise MalformedData(f"{path} is truncated: {promised}, but it holds {held} bytes")
        scale = None
        if kind & _COMPRESSED:
            scale, count = (
                np.frombuffer(file.read(4 * size), order + "f4").reshape(2, -1),
                count - 4,
            )
        first, last = utterance.span or (0, count - 1)
        if not first <= last < count:
            raise MalformedData(f"{path} has {count} frames, so none from {first} to {last}")
        file.seek(first * size, 1)
        frames = np.frombuffer(file.read((last - first + 1) * size), stored)
    with np.errstate(all="ignore"):
        frames = frames.reshape(-1, size // stored.itemsize).astype(np.float32)
        return frames if scale is None else (frames + scale[1]) / scale[0]


@dataclass
class Segments:
    """One utterance's labels."""

    labels: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=lambda: [0])
    """0, then the frame after each segment."""
    fault: str | None = None

    def add(self, line: str, where: str, by_number: bool) -> None:
        if not (found := _SEGMENT.match(line)):
            self.fault = f"{where}: expected `start end state` or a full stop, not {line[:40]!r}"
            return
        start, end = int(found[1]), int(found[2])
        if end - start >= _FRAME_TIME - 1 or (start >= _FRAME_TIME and start != self.ends[-1]):
            start, end = ((time + _FRAME_TIME // 2) // _FRAME_TIME for time in (start, end))
        if start != self.ends[-1] or end < start:
            expected = f"expected a segment from frame {self.ends[-1]} on"
            self.fault = f"{where}: {expected}, but found frames {start} to {end}"
        self.labels.append(intern(found[4] if by_number and found[4] else found[3]))
        self.ends.append(end)


class LabelFile:
    def __init__(self, path: str, by_number: bool) -> None:
        """`by_number`: whether a fourth and last column, a class number, is the label."""
        self._path = path
        self._by_key: dict[str, Segments] = {}
        with open_text(path) as file:
            lines = ((n, line.strip()) for n, line in enumerate(file, 1) if line.strip())
            if next(lines, (1, ""))[1] != "#!MLF!#":
                raise MalformedData(f"{path}, line 1: expected #!MLF!#")
            current: Segments | None = None
            for number, line in lines:
                if line == ".":
                    current = None
                elif line.startswith('"'):
                    current = self._begin(_key(line.strip('"')), number)
                elif current is None and line != "#!MLF!#":
                    raise MalformedData(f"{path}, line {number}: expected a quoted name")
                elif current and not current.fault:
                    current.add(line, f"{path}, line {number}", by_number)

    def _begin(self, key: str, line: int) -> Segments:
        twice = f"{self._path}, line {line}: {key} is labelled twice"
        self._by_key[key] = Segments(fault=twice if key in self._by_key else None)
        return self._by_key[key]

    def segments(self, key: str, frames: int) -> Segments:
        found = self._by_key.get(key) or self._by_key.get(PurePosixPath(key).name)
        if found is None:
            raise MalformedData(f"{self._path} has no labels for {key}")
        if found.fault:
            raise MalformedData(found.fault)
        if found.ends[-1] != frames:
            labelled = f"{self._path} labels {found.ends[-1]}"
            raise MalformedData(f"{key} has {frames} frames, but {labelled}")
        return found
