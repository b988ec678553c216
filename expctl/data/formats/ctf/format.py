"""CNTK's text format: `7 |x 0.5 1 |label 3:1 |# a comment`."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import Any

from expctl.core.errors import ExpctlError, MalformedData, Problem
from expctl.core.options import Options
from expctl.core.progress import Advance
from expctl.core.streams import Shape
from expctl.data.blocks import Block
from expctl.data.format import Format, MissingStream
from expctl.data.keys import AliasKeys
from expctl.data.opening import open_lines, open_text, undecodable
from expctl.data.parsing.threads import in_threads

_PIECE_BYTES = 1 << 20
_FIRST_DATA_LINE = re.compile(rb"^[^\n]*?\|[ \t]*+[^#]", re.MULTILINE)
_ID = re.compile(rb"\d+")


class CtfOptions(Options):
    skip_sequence_ids: bool = False
    """ctf: make every line a record of its own, whatever its id."""


class Ctf(Format[CtfOptions, AliasKeys]):
    suffixes = (".ctf",)
    reader_keys = CtfOptions
    stream_keys = AliasKeys

    def stream_problems(self, name: str, keys: AliasKeys) -> Iterator[Problem]:
        if re.search(r"^#|[\0- |]", keys.alias or ""):
            yield Problem("alias", "cannot hold a space or |, or begin with #")

    def recipe(self) -> Any:
        return [super().recipe(), {name: self._size(name) for name in self.names}]

    def shape_in_header(self, name: str) -> Shape | None:
        return (self._size(name),)

    def check_streams(self) -> None:
        for name in self.names:
            self._first_sample(name)

    def blocks(self, advance: Advance) -> Iterator[Block]:
        from expctl.data.formats.ctf.lines import Longest, MostlyPadding, Wanted, parse

        self.check_streams()
        wanted = []
        for name in self.names:
            keys = self.streams[name]
            wanted.append(Wanted(name, self._alias(name), self._size(name), keys.sparse))
        first = _FIRST_DATA_LINE.search(self._head)
        by_id = bool(first and _ID.match(first[0].lstrip())) and not self.options.skip_sequence_ids
        pieces = self._pieces(advance, by_id)
        longest: Longest = {}
        try:
            for block, found in in_threads(lambda p: parse(*p, wanted, by_id, self.real), pieces):
                longest |= {n: f for n, f in found.items() if f[0] > longest.get(n, (-1,))[0]}
                yield block
        except MostlyPadding as error:
            line, message = error.args
            raise MalformedData(f"{self.where(line)}: {message}") from None
        for name, (count, line) in longest.items():
            if count < (size := self._size(name)):
                raise MalformedData(
                    f"{self.where(line)}: {name} has {count} values, not {size}, and no line has "
                    f"more; is reader.streams.{name}.shape right for this file?"
                )

    def _alias(self, name: str) -> bytes:
        return (self.streams[name].alias or name).encode()

    @cached_property
    def _head(self) -> bytes:
        """The first lines."""
        text, _ = next(self._pieces(None, by_id=False), (b"", 1))
        if text.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise undecodable(self.path, 1)
        if not text.strip():
            raise MalformedData(f"{self.path} holds no records")
        if b"|" not in text:
            raise MalformedData(f"{self.path}, line 1: expected CTF, such as `|x 0.5 1 |y 3:1`")
        return text

    def _first_sample(self, name: str) -> bytes:
        pattern = re.compile(rb"\|[ \t]*" + re.escape(self._alias(name)) + rb"(?=[\0- |])([^|\n]*)")
        found = pattern.search(self._head)
        later = (pattern.search(text) for text, _ in self._pieces(None, by_id=False))
        if found := found or next(filter(None, later), None):
            return found[1]
        aliases = dict.fromkeys(re.findall(rb"\|[ \t]*([^\0- |#][^\0- |]{0,40})", self._head))
        present = [alias.decode(errors="replace") for alias in aliases]
        raise MissingStream(
            f"reader.streams.{name}", self.path, "stream", self._alias(name).decode(), present
        )

    def _size(self, name: str) -> int:
        if (shape := self.shape(name)) is not None:
            return prod(shape)
        sample = self._first_sample(name)
        if self.streams[name].sparse or b":" in sample or not sample.split():
            raise ExpctlError(
                f"reader.streams.{name} needs a shape, and sparse: true if it is index:value "
                f"pairs; {self.path} does not tell its dimension"
            )
        return len(sample.split())

    @contextmanager
    def _opened(self, advance: Advance | None) -> Iterator[Callable[[int], bytes]]:
        """What reads so much, and on to the end of that line, as UTF-8."""
        if self.encoding == "utf-8":
            with open_lines(self.path, advance) as file:
                yield lambda size: (file.read(size) + file.readline()).removeprefix(BOM_UTF8)
        else:
            with open_text(self.path, advance, self.encoding) as text:
                yield (
                    lambda size: (text.read(size) + text.readline()).encode().removeprefix(BOM_UTF8)
                )

    def _pieces(self, advance: Advance | None, by_id: bool) -> Iterator[tuple[bytes, int]]:
        """Whole records, ending in a line feed, and the number of their first line."""
        with self._opened(advance) as read:
            line, rest = 1, b""
            while more := read(max(_PIECE_BYTES, len(rest))):
                text = rest + more
                if b"\r" in text:
                    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                if not text.endswith(b"\n"):
                    text += b"\n"
                cut = _last_record(text) if by_id else len(text)
                text, rest = text[:cut], text[cut:]
                if text:
                    yield text, line
                    line += text.count(b"\n")
            if rest:
                yield rest if rest.endswith(b"\n") else rest + b"\n", line


def _last_record(text: bytes) -> int:
    """Where the last run of lines with one id begins. The next piece may continue it."""
    begin, last_id, end = 0, None, len(text)
    while end > 0:
        start = text.rfind(b"\n", 0, end - 1) + 1
        if found := _ID.match(text, start):
            if last_id not in (None, number := found[0].lstrip(b"0")):
                return begin
            begin, last_id = start, number
        end = start
    return 0
