"""Finds the rows of a table that sum up other rows, as spreadsheets have them."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array

_SUM = r"(grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|somme|suma"
_MEAN = r"mean|average|avg"
TOTAL_WORD = rf"^({_SUM}|{_MEAN})\b.{{0,20}}$|^.{{1,30}} total$"
"""What such a row may call itself, in lower case."""

_LAST_ROWS = 3
_FEWEST_TERMS = 8
"""The fewest terms with which a row is a total by its numbers alone."""


@dataclass(frozen=True)
class _Sums:
    """The sum and the count of each column, over some rows."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "_Sums":
        return cls(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.values + other.values, self.counts + other.counts)

    def give(self, row: Array, mean: bool) -> Array:
        """The columns in which a row holds the sum, or the mean, as far as rounding tells."""
        expected = self.values / self.counts.clip(1) if mean else self.values
        close = np.isclose(row, expected, rtol=1e-3 if mean else 1e-5, atol=0)
        agrees: Array = close & (self.counts > 1) & (row != 0)
        return agrees


class Totals:
    """A row is a total if it says so and its numbers agree. At the end, either is enough."""

    def __init__(self, width: int) -> None:
        self._nothing = _Sums.of(np.zeros((width, 0)))
        self._all = self._since_total = self._nothing
        self._nonzero = np.zeros(width, np.int64)
        self._found: set[int] = set()
        self._uses: Counter[tuple[int, str]] = Counter()
        self._named: dict[tuple[int, str], int] = {}
        self._last_places: list[int] = []
        self._last_row = np.zeros(width)

    def add(self, values: Array, places: Array, words: list[tuple[int, int, str]]) -> None:
        """`values` is [columns, rows], and `words` the row, column and text of `TOTAL_WORD`s."""
        values, start = np.where(np.isfinite(values), values, np.nan), 0
        by_row: dict[int, list[str]] = {}
        for row, column, word in words:
            by_row.setdefault(row, []).append(word)
            self._uses[column, word] += 1
            self._named[column, word] = int(places[row])
        with np.errstate(all="ignore"):
            for row in sorted(by_row):
                self._count(values[:, start:row])
                start = row
                if any(self._agrees(values[:, row], word) for word in by_row[row]):
                    self._found.add(int(places[row]))
                    self._since_total, start = self._nothing, row + 1
            self._count(values[:, start:])
        self._last_places = [*self._last_places, *places[-_LAST_ROWS:].tolist()][-_LAST_ROWS:]
        self._last_row = values[:, -1]

    def _count(self, values: Array) -> None:
        sums = _Sums.of(values)
        self._all, self._since_total = self._all + sums, self._since_total + sums
        self._nonzero += (np.abs(values) > 0).sum(axis=1)

    def _agrees(self, row: Array, word: str) -> bool:
        filled = np.count_nonzero(np.abs(row) > 0)
        if re.match(_MEAN, word):
            # A rating such as "average" is data, and may well have a mean's numbers.
            agreeing = self._all.give(row, mean=True) & (row != np.round(row))
            return bool(self._found) and 2 * agreeing.sum() >= max(filled, 1)
        terms = (self._since_total, self._all)
        return any(2 * sums.give(row, mean=False).sum() >= max(filled, 1) for sums in terms)

    def places(self, numeric: Array) -> frozenset[int]:
        """`numeric` marks the columns of numbers."""
        if not (numeric & (self._all.counts > 0)).any():
            return frozenset()
        found, row = set(self._found), self._last_row
        filled = numeric & (np.abs(row) > 0)
        with np.errstate(all="ignore"):
            others = _Sums(self._all.values - np.nan_to_num(row), self._all.counts - 1)
            summed = others.give(row, mean=False) & (self._nonzero > _FEWEST_TERMS)
            averaged = others.give(row, mean=True)
        if filled.any() and summed[filled].all():
            found.add(self._last_places[-1])
        for (column, word), place in self._named.items():
            if self._uses[column, word] == 1 and place in self._last_places:
                is_mean = place == self._last_places[-1] and averaged[filled].any()
                if re.fullmatch(rf"({_SUM}):?", word) or (re.match(_MEAN, word) and is_mean):
                    found.add(place)
        return frozenset(found)
