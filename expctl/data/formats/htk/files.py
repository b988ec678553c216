"""HTK's three kinds of file: the script, the features and the master label file."""

import re
import struct
from array import array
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
_SHORT_KINDS = {5: "IREFC", 10: "DISCRETE"}
"""The kinds of file whose values are 16-bit integers."""
_USUAL_PERIOD = 100_000
"""10 ms, in HTK's unit of 100 ns."""


@dataclass(frozen=True)
class Utterance:
    line: int
    key: str
    path: str | None
    """The utterance's file; None if the line is malformed."""
    span: tuple[int, int] | None = None
    """The first and last frame."""


def _key(name: str) -> str:
    return re.sub(r"\.[^./]*$", "", name.strip().replace("\\", "/").removeprefix("*/"))


def read_script(path: str, encoding: str) -> list[Utterance]:
    utterances, resolve = [], cache(partial(listed_path, listing=path))
    with open_text(path, encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if found := _SCRIPT_LINE.fullmatch(line.strip()):
                span = (int(found[3]), int(found[4])) if found[3] else None
                key = _key(found[1] or found[2])
                utterances.append(Utterance(number, key, resolve(found[2].strip()), span))
            elif line.strip():
                utterances.append(Utterance(number, "", None))
    return utterances


def read_features(utterance: Utterance) -> tuple[Array, int]:
    """[frames, dimension], and the time from one frame to the next."""
    if (path := utterance.path) is None:
        raise MalformedData("expected path, key=path or key=archive[first,last]")
    with reading_errors(path), Path(path).open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES:
            raise MalformedData(f"{path} ends within HTK's header of {_HEADER_BYTES} bytes")
        order = min("><", key=lambda order: struct.unpack_from(f"{order}I", header, 4))
        count, period, size, kind = struct.unpack(f"{order}IIHH", header)
        if not kind & _COMPRESSED and (name := _SHORT_KINDS.get(kind & 0x3F)):
            raise MalformedData(f"{path}, byte 10: HTK's kind {name} holds no real features")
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
        return frames if scale is None else (frames + scale[1]) / scale[0], period


@dataclass
class Segments:
    """One utterance's labels, with their times as they are written."""

    labels: list[str] = field(default_factory=list)
    times: "array[int]" = field(default_factory=lambda: array("q"))
    """The start, end and line of each."""
    fault: str | None = None

    def add(self, line: str, path: str, number: int, by_number: bool) -> None:
        if not (found := _SEGMENT.match(line)):
            expected = "expected `start end state` or a full stop"
            self.fault = f"{path}, line {number}: {expected}, not {line[:40]!r}"
            return
        self.labels.append(intern(found[4] if by_number and found[4] else found[3]))
        self.times.extend((int(found[1]), int(found[2]), number))

    def unit(self, frames: int, period: int) -> int:
        """The time of a frame: 1, the features' period, or 10 ms, which CNTK takes it to be."""
        end = self.times[-2] if self.times else 0
        period = period or _USUAL_PERIOD
        fitting = (u for u in (1, period, _USUAL_PERIOD) if (end + u // 2) // u == frames)
        return next(fitting, period if end >= period else 1)


class LabelFile:
    def __init__(self, path: str, by_number: bool, encoding: str) -> None:
        """`by_number`: whether a fourth and last column, a class number, is the label."""
        self._path = path
        self._by_key: dict[str, Segments] = {}
        with open_text(path, encoding=encoding) as file:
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
                    current.add(line, path, number, by_number)

    def _begin(self, key: str, line: int) -> Segments:
        twice = f"{self._path}, line {line}: {key} is labelled twice"
        self._by_key[key] = Segments(fault=twice if key in self._by_key else None)
        return self._by_key[key]

    def segments(self, key: str, frames: int, period: int) -> tuple[list[str], Array]:
        """An utterance's labels, and the number of frames that each lasts."""
        found = self._by_key.get(key) or self._by_key.get(PurePosixPath(key).name)
        if found is None:
            raise MalformedData(f"{self._path} has no labels for {key}")
        if found.fault:
            raise MalformedData(found.fault)
        unit, times = found.unit(frames, period), np.array(found.times, np.int64).reshape(-1, 3)
        starts, ends = ((times[:, :2] + unit // 2) // unit).T
        bounds = np.concatenate([[0], ends])
        for at in np.flatnonzero((starts != bounds[:-1]) | (ends < starts))[:1]:
            raise MalformedData(
                f"{self._path}, line {times[at, 2]}: expected a segment from frame {bounds[at]} "
                f"on, but found frames {starts[at]} to {ends[at]}"
            )
        if bounds[-1] != frames:
            raise MalformedData(f"{key} has {frames} frames, but {self._path} labels {bounds[-1]}")
        return found.labels, ends - starts
