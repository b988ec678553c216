"""Ranges of a text, and the numbers that they spell, without a Python step for each."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array

NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def _with_gaps(text: Array, bounds: Array) -> pa.Array:
    """The text in place, cut at start, end, start, end, ...; what lies between is null."""
    count = len(bounds) - 1
    every_other = np.full(count // 8 + 1, 0b01010101, np.uint8)
    buffers = [pa.py_buffer(part) for part in (every_other, bounds, text)]
    return pa.Array.from_buffers(pa.large_binary(), count, buffers)


def interleave(starts: Array, ends: Array) -> Array:
    return np.stack([starts, ends], axis=1).ravel().astype(np.int64, copy=False)


def pieces(text: Array, bounds: Array) -> pa.Array:
    """The ranges, as an array of their own."""
    if not len(bounds):
        return pa.array([], pa.large_binary())
    return _with_gaps(text, bounds).drop_null()


def joined(text: Array, bounds: Array) -> tuple[Array, Array]:
    """The ranges end to end, and their offsets."""
    _, offsets, content = pieces(text, bounds).buffers()
    starts = np.frombuffer(offsets, np.int64, len(bounds) // 2 + 1)
    return np.frombuffer(content or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def words(text: Array) -> Array:
    """The bounds of each run of characters between spaces."""
    printed = np.zeros(len(text) + 2, bool)
    np.greater(text, 32, out=printed[1:-1])
    return np.flatnonzero(printed[1:] != printed[:-1])


def small_wholes(text: Array) -> tuple[Array, Array] | None:
    """The words' values and last positions, if all are of up to four digits, as pixels are.

    Such text has a number in every three bytes. Arithmetic on all bytes at once beats parsing them.
    """
    if len(text) and (text.max() > ord("9") or ((text > 32) & (text < ord("0"))).any()):
        return None
    padded = np.pad(text, (5, 1))
    digit = padded >= ord("0")
    value = (padded - ord("0")) * digit
    pair, two = value[1:] + 10 * value[:-1], digit[1:] & digit[:-1]
    three = two[2:] & digit[1:-2]
    if (three[2:] & three[:-2]).any():
        return None
    whole = pair[2:] + (pair[:-2] * three).astype(np.uint16) * 100
    lasts = np.flatnonzero(digit[5:-1] > digit[6:])
    return whole[2:].take(lasts), lasts


def wholes(text: Array, starts: Array, ends: Array) -> Array | None:
    """What each range spells, if all are of one to nine digits."""
    lengths = ends - starts
    if not len(lengths) or lengths.min() < 1 or (longest := lengths.max()) > 9:
        return None
    values = np.zeros(len(lengths), np.int32)
    for back in range(longest, 0, -1):
        digits = (text.take(ends - back, mode="clip") - ord("0")) * (lengths >= back)
        if digits.max() > 9:
            return None
        values = values * 10 + digits
    return values


def numbers(text: Array, bounds: Array) -> Array:
    """What each range spells, as float64; NaN where it is no number."""
    if not len(bounds):
        return np.zeros(0)
    with suppress(pa.ArrowInvalid):
        parsed = _with_gaps(text, bounds).cast(pa.float64())
        return np.frombuffer(parsed.buffers()[1], np.float64, len(parsed))[::2]
    return to_floats(pieces(text, bounds))


def to_floats(cells: pa.Array) -> Array:
    """NaN for each cell that is no plain number."""
    sound = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, None)
    unsigned = pc.replace_substring_regex(sound, r"^\+", "")
    values: Array = unsigned.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values
