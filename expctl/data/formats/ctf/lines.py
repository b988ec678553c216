"""Parses many lines of CTF at once. Python steps are spent only on describing faults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array
from expctl.data.blocks import Block, index_fault
from expctl.data.columns import Column, SparseRows, offsets_of, owners, spans
from expctl.data.formats import tokens

_NEWLINE, _PIPE, _HASH, _COLON, _SPACE, _TAB = b"\n|#: \t"
_SPACES = bytes(range(33)).decode()
_MOST_PADDING = 1 << 27


class MostlyPadding(Exception):
    """A line and a message: the samples are far shorter than their shape, and would fill memory."""


@dataclass(frozen=True)
class Wanted:
    name: str
    alias: bytes
    size: int
    sparse: bool


Longest = dict[str, tuple[int, int]]
"""For each dense stream, the number of values in its longest sample, and that sample's line."""


def parse(
    text: bytes, first_line: int, wanted: Sequence[Wanted], by_id: bool, real: str
) -> tuple[Block, Longest]:
    """`text` is whole records and ends in a line feed."""
    lines = _Lines(text, first_line, by_id)
    for stream in wanted:
        samples = _Samples(lines, stream)
        rows = samples.sparse() if stream.sparse else samples.dense(real)
        counts = np.bincount(lines.records[samples.lines], minlength=len(lines.block))
        lines.block.columns[stream.name] = Column(rows, offsets_of(counts))
    return lines.block, lines.longest


class _Lines:
    """Finds the fields, which run from a `|` to the next or to the line's end, and the records."""

    def __init__(self, content: bytes, first_line: int, by_id: bool) -> None:
        self.text = text = np.frombuffer(content, np.uint8)
        self.first_line = first_line
        self.longest: Longest = {}
        marks = np.flatnonzero((text == _PIPE) | (text == _NEWLINE))
        is_end = text[marks] == _NEWLINE
        ends, fields = np.flatnonzero(is_end), np.flatnonzero(~is_end)
        names = _after_blanks(text, marks[fields] + 1)
        is_data = text[names] != _HASH
        fields = fields[is_data]
        self.field_starts, self.field_ends = names[is_data], marks[fields + 1]
        self.field_lines = np.cumsum(is_end)[fields]

        starts = np.concatenate([[0], marks[ends[:-1]] + 1])
        bounds = tokens.interleave(starts, marks[np.concatenate([[0], ends[:-1] + 1])])
        ids, wrong = _ids(text, bounds)
        has_data = np.bincount(self.field_lines, minlength=len(ends)) > 0
        wrong |= (ids >= 0) & (bounds[1::2] == marks[ends])  # an id and nothing else
        begins = _new_ids(ids, has_data | wrong) if by_id else has_data | wrong
        self.records = np.cumsum(begins) - 1
        firsts = np.flatnonzero(begins)
        self.block = Block(firsts + first_line)
        self.block.keys = ids[firsts] if by_id else firsts + first_line - 1
        for line in np.flatnonzero(wrong).tolist():
            found = _shown(text[bounds[2 * line] : bounds[2 * line + 1]])
            self.fault(line, f"expected `|name values`, after an id if any, but found {found}")

    def fault(self, line: int, message: str) -> None:
        self.block.fault(self.records[line], message, line + self.first_line)


def _after_blanks(text: Array, places: Array) -> Array:
    """From each place on, the first that holds no space or tab."""
    firsts = text[places]
    if not ((firsts == _SPACE) | (firsts == _TAB)).any():
        return places
    filled = np.flatnonzero((text != _SPACE) & (text != _TAB))
    return filled[np.searchsorted(filled, places)]


def _ids(text: Array, bounds: Array) -> tuple[Array, Array]:
    """Each line's id or -1, from what is before its first `|`, and where that is neither."""
    starts, ends = bounds[::2], bounds[1::2]
    ids, wrong = np.full(len(starts), -1, np.int64), np.zeros(len(starts), bool)
    some = np.flatnonzero(ends > starts)
    lasts = ends[some] - (text[ends[some] - 1] <= 32)
    if (usual := tokens.wholes(text, starts[some], lasts)) is not None:
        ids[some] = usual
    elif len(some):
        heads = tokens.pieces(text, bounds)
        is_id = pc.match_substring_regex(heads, r"^[0-9]{1,18}[\x00- ]*$")
        is_blank = pc.match_substring_regex(heads, r"^[\x00- ]*$")
        digits = pc.ascii_rtrim(heads.filter(is_id).cast(pa.large_string()), _SPACES)
        ids[is_id.to_numpy(zero_copy_only=False)] = digits.cast(pa.int64()).to_numpy()
        wrong = ~pc.or_(is_id, is_blank).to_numpy(zero_copy_only=False)
    return ids, wrong


def _new_ids(ids: Array, used: Array) -> Array:
    """The lines on which a sequence begins. A line with no id continues the one before."""
    begins = np.zeros(len(ids), bool)
    numbered = np.flatnonzero(ids >= 0)
    begins[numbered] = np.diff(ids[numbered], prepend=-1) != 0
    begins[np.flatnonzero(used | begins)[:1]] = True
    return begins


class _Samples:
    """The fields of one stream."""

    def __init__(self, lines: _Lines, stream: Wanted) -> None:
        self._all, self._stream = lines, stream
        text, length = lines.text, len(stream.alias)
        fields = np.flatnonzero(lines.field_ends - lines.field_starts >= length)
        for position, byte in enumerate(stream.alias):
            fields = fields[text[lines.field_starts[fields] + position] == byte]
        after = text[lines.field_starts[fields] + length]
        fields = fields[(after <= 32) | (after == _PIPE)]
        self.lines = lines.field_lines[fields]
        bounds = tokens.interleave(lines.field_starts[fields] + length, lines.field_ends[fields])
        self._text, self._starts = tokens.joined(text, bounds)
        for line in self.lines[1:][np.diff(self.lines) == 0]:
            lines.fault(line, f"{stream.name} is on the line twice")

    @cached_property
    def _bounds(self) -> Array:
        return tokens.words(self._text)

    @cached_property
    def _offsets(self) -> Array:
        """Each sample's first word."""
        return np.searchsorted(self._bounds, self._starts, side="right") // 2

    def _dense_values(self, real: str) -> tuple[Array, Array]:
        if small := tokens.small_wholes(self._text):
            return small[0].astype(real), np.searchsorted(small[1], self._starts)
        with np.errstate(over="ignore"):
            values = tokens.numbers(self._text, self._bounds).astype(real)
        self._fault_words(~np.isfinite(values), lambda word: self._no_number(word, real))
        return values, self._offsets

    def _numbers(self, starts: Array, ends: Array) -> Array:
        if (wholes := tokens.wholes(self._text, starts, ends)) is not None:
            return wholes.astype(np.float64)
        return tokens.numbers(self._text, tokens.interleave(starts, ends))

    def dense(self, real: str) -> Array:
        name, size = self._stream.name, self._stream.size
        values, offsets = self._dense_values(real)
        counts = np.diff(offsets)
        if len(counts):
            line = int(self.lines[counts.argmax()]) + self._all.first_line
            self._all.longest[name] = (int(counts.max()), line)
        if (counts == size).all():
            return values.reshape(len(counts), size)
        for sample in np.flatnonzero(counts > size):
            self._all.fault(self.lines[sample], f"{name} has {counts[sample]} values, not {size}")
        self._note_padding(counts)
        rows = np.zeros((len(counts), size), real)
        kept = np.minimum(counts, size)
        starts = offsets[:-1]
        rows[np.arange(size) < kept[:, None]] = values[spans(starts, starts + kept)[0]]
        return rows

    def sparse(self) -> SparseRows:
        name, size = self._stream.name, self._stream.size
        starts, ends = self._bounds[::2], self._bounds[1::2]
        colons = np.append(np.flatnonzero(self._text == _COLON), len(self._text))
        if (
            len(colons) == len(starts) + 1
            and ((starts <= colons[:-1]) & (colons[:-1] < ends)).all()
        ):
            colons = colons[:-1]
        else:
            colons = np.minimum(colons[np.searchsorted(colons, starts)], ends)
        self._fault_words(
            colons == ends,
            lambda word: (
                f"{name} is sparse, so expected index:value, but found the dense value "
                f"{self._word(word)}"
            ),
        )
        indices = self._numbers(starts, colons)
        values = self._numbers(np.minimum(colons + 1, ends), ends)
        self._fault_words(
            ~np.isfinite(indices) | (indices != np.floor(indices)) | ~np.isfinite(values),
            lambda word: f"{name} has {self._word(word)}; expected index:value, such as 3:0.5",
        )
        inside = (indices >= 0) & (indices < size)
        self._fault_words(~inside, lambda word: index_fault(name, indices[word], size))
        indices = np.where(inside, indices, 0).astype(np.int32)
        return SparseRows(self._offsets, indices, np.ascontiguousarray(values), (size,))

    def _note_padding(self, counts: Array) -> None:
        name, size = self._stream.name, self._stream.size
        if len(counts) * size - counts.sum() > _MOST_PADDING:
            line = self.lines[counts.argmin()] + self._all.first_line
            found = f"{name} has {counts.min()} values, not {size}"
            raise MostlyPadding(line, f"{found}, and most are as short; is its shape right?")
        malformed = np.isin(self._all.records[self.lines], list(self._all.block.faults))
        for sample in np.flatnonzero((counts < size) & ~malformed)[:1]:
            found = f"{name} has {counts[sample]} values, not {size}"
            line = int(self.lines[sample]) + self._all.first_line
            warning = (line, f"{found}; this and any later short sample are padded with zeros")
            warnings = self._all.block.warnings
            warnings["padding"] = min(warning, warnings.get("padding", warning))

    def _fault_words(self, wrong: Array, describe: Callable[[int], str]) -> None:
        words = np.flatnonzero(wrong)
        samples, firsts = np.unique(owners(self._offsets, words), return_index=True)
        for sample, word in zip(samples, words[firsts], strict=True):
            self._all.fault(self.lines[sample], describe(word))

    def _word(self, word: int) -> str:
        return _shown(self._text[self._bounds[2 * word] : self._bounds[2 * word + 1]])

    def _no_number(self, word: int, real: str) -> str:
        name, found = self._stream.name, self._word(word)
        if ":" in found:
            return f"{name} is dense, but has {found}; set reader.streams.{name}.sparse"
        return f"{name} has {found}; expected a finite {real} number, such as -0.5"


def _shown(text: Array) -> str:
    return repr(text[:40].tobytes().decode(errors="replace"))
