"""Numbers as spreadsheets and people write them in cells."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array
from expctl.data.formats.table.cell_kinds import MISSING
from expctl.data.formats.table.layout import Numbers
from expctl.data.formats.tokens import NUMBER, to_floats
from expctl.data.labels import BOOLEANS

_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)


def read_numbers(cells: pa.Array, style: Numbers) -> tuple[Array, Array]:
    """The values, with NaN for an empty cell, and the cells that are not numbers."""
    if any(test(cells.type) for test in _NUMERIC):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        wrong = np.zeros(0, np.int64)
    else:
        values, wrong = _spelled(cells.cast(pa.string()), style)
    if marks := marks_as_numbers(style.missing):  # However they are written, such as -999.0.
        values = np.where(np.isin(values, marks), np.nan, values)
    return values, wrong


def _spelled(cells: pa.Array, style: Numbers) -> tuple[Array, Array]:
    sound = np.zeros(0, np.int64)
    if style.decimal == "." and not style.missing and (found := plain_numbers(cells)) is not None:
        return found, sound
    cells = pc.utf8_trim_whitespace(cells)
    lower = pc.utf8_lower(cells)
    cells = pc.if_else(pc.is_in(lower, pa.array([*MISSING, *style.missing])), None, cells)
    if style.booleans:
        cells = pc.coalesce(pc.index_in(lower, pa.array(BOOLEANS)).cast(cells.type), cells)
    if (found := plain_numbers(_with_point(cells, style))) is not None:
        return found, sound
    values = _decorated(cells, style)
    return values, np.flatnonzero(np.isnan(values) & cells.is_valid().to_numpy(False))


def marks_as_numbers(marks: Sequence[str]) -> list[float]:
    """The marks of an empty cell that are numbers, such as -999."""
    return [float(mark) for mark in marks if re.match(NUMBER, mark)]


def plain_numbers(cells: pa.Array) -> Array | None:
    """The values, if every cell is null or a number as a program writes it."""
    with suppress(pa.ArrowInvalid):
        values: Array = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return values
    return None


def _with_point(cells: pa.Array, style: Numbers) -> pa.Array:
    if style.decimal == ".":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")


def _decorated(cells: pa.Array, style: Numbers) -> Array:
    """Numbers that have a currency or percent sign, an accountant's minus or grouped thousands."""
    percent = pc.ends_with(cells, "%").fill_null(False).to_numpy(zero_copy_only=False)
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    cells = pc.replace_substring_regex(cells, r"^([-+]?)[$€£]\pZ?|\pZ?[$€£%]$", r"\1")
    other = {".": ",", ",": "."}[style.decimal] if style.certain else ""
    between = rf"[\pZ'’{other}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({between}\d{{3}})+([{style.decimal}]\d*)?$"
    joined = pc.replace_substring_regex(cells, between, "")
    cells = pc.if_else(pc.match_substring_regex(cells, grouped), joined, cells)
    values: Array = to_floats(_with_point(cells, style)) / np.where(percent, 100, 1)
    return values
