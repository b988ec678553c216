"""What the columns of a table of text hold, judged by all its rows, whatever their order."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.errors import ExpctlError
from expctl.core.progress import Advance, bar
from expctl.core.streams import Array
from expctl.data.formats.table import cell_kinds
from expctl.data.formats.table.layout import Contents, Numbers
from expctl.data.formats.table.numbers import plain_numbers, read_numbers
from expctl.data.formats.table.rows import Rows
from expctl.data.formats.table.totals import TOTAL_WORD, Totals
from expctl.data.labels import BOOLEANS
from expctl.data.parsing import cache
from expctl.data.parsing.contents import Stamp, content_hash, hash_of

_FEW = 20
"""So many different values may be the categories of a column."""
_OTHER = {".": ",", ",": "."}
_MOST_REMEMBERED = 32
_remembered: dict[str, Contents] = {}


class Spelling(NamedTuple):
    """What is known beforehand of how a table's rows are written."""

    width: int
    separator: str
    decimal: str | None
    missing: tuple[str, ...]


def survey(
    path: str, how: Any, read: Callable[[Advance], Iterable[Rows]], spelling: Spelling
) -> Contents:
    """`read` gives all columns, which depend on the file and on `how`, a JSON value.

    It is called only if no process has judged this content before.
    """
    stamp = Stamp.of([path])
    key = hash_of([content_hash([path], stamp), how, spelling])
    worth_keeping = stamp.size >= cache.SMALL
    if contents := _remembered.get(key) or (_load(key) if worth_keeping else None):
        return contents
    tally = _Tally(*spelling)
    with bar(f"looking through {Path(path).name}", stamp.size) as advance:
        for rows in read(advance):
            tally.add(rows)
    contents = tally.contents()
    if Stamp.of([path]) != stamp:
        raise ExpctlError(f"{path} changed while it was being read; run again")
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[key] = contents
    if worth_keeping:
        _store(key, contents)
    return contents


def _memo(key: str) -> Path:
    return cache.private_folder() / "surveys" / key


def _store(key: str, contents: Contents) -> None:
    numbers = [[at, asdict(style)] for at, style in contents.numbers.items()]
    facts = [sorted(contents.text), numbers, sorted(contents.totals)]
    with suppress(OSError):  # A memo that is cut short fails its check, and is not used.
        (memo := _memo(key)).parent.mkdir(0o700, exist_ok=True)
        with cache.open_private(memo, "wb") as file:
            file.write(json.dumps([facts, hash_of(facts)]).encode())


def _load(key: str) -> Contents | None:
    with suppress(OSError, ValueError, TypeError):
        facts, check = json.loads(_memo(key).read_text("ascii"))
        if hash_of(facts) == check:
            text, numbers, totals = facts
            styles = {at: Numbers(**s | {"missing": tuple(s["missing"])}) for at, s in numbers}
            return Contents(frozenset(text), styles, frozenset(totals))
    return None


def _mask(flags: pa.Array) -> Array:
    mask: Array = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def _matches(cells: pa.Array, pattern: str) -> Array:
    return _mask(pc.match_substring_regex(cells, pattern))


class _Tally:
    """Counts the kinds of cells in each column."""

    def __init__(
        self, width: int, separator: str, decimal: str | None, missing: tuple[str, ...]
    ) -> None:
        self._separator, self._decimal, self._missing = separator, decimal, missing
        self._numbers, self._words, self._booleans = np.zeros((3, width), np.int64)
        self._telling = {mark: np.zeros(width, np.int64) for mark in _OTHER}
        """The numbers that can have no other decimal mark: 0,5 and 1,234.5, but not 1.234."""
        self._grouped = {mark: np.zeros(width, np.int64) for mark in _OTHER}
        """Those of them in which the other mark groups thousands."""
        self._plain = np.full(width, not missing and decimal != ",")
        """The columns that have held only plain numbers so far, which are fast to count."""
        self._different_numbers: list[set[Any]] = [set() for _ in range(width)]
        self._different_words: list[set[str]] = [set() for _ in range(width)]
        self._totals = Totals(width)

    def add(self, rows: Rows) -> None:
        values = np.empty((len(self._plain), len(rows)))
        sound = np.ones(len(rows), bool)
        sound[list(rows.faults)] = False
        if not self._add_plain(rows, values, sound):
            for at in np.flatnonzero(self._plain).tolist():
                self._plain[at] = plain_numbers(rows.columns[at]) is not None
            self._add_plain(rows, values, sound)
        words = self._add_others(rows, values, sound)
        for at, some in enumerate(self._different_numbers):
            if len(some) <= _FEW:
                different = np.unique(values[at])
                some.update(different[np.isfinite(different)][: _FEW + 1].tolist())
        values[:, ~sound] = np.nan
        self._totals.add(values, rows.places, words)

    def _add_plain(self, rows: Rows, values: Array, sound: Array) -> bool:
        if not len(columns := np.flatnonzero(self._plain)):
            return True
        cells = pa.concat_arrays([rows.columns[at] for at in columns.tolist()])
        if (found := plain_numbers(cells)) is None:
            return False
        values[columns] = found = found.reshape(len(columns), -1)
        self._numbers[columns] += (~np.isnan(found) & sound).sum(axis=1)
        points, lengths = (
            part.fill_null(-1).to_numpy().reshape(found.shape)
            for part in (pc.find_substring(cells, "."), pc.binary_length(cells))
        )
        either = (lengths - points == 4) & (abs(found) >= 1) & (abs(found) < 1000)
        self._telling["."][columns] += ((points >= 0) & ~either & sound).sum(axis=1)
        return True

    def _add_others(self, rows: Rows, values: Array, sound: Array) -> list[tuple[int, int, str]]:
        """Gives the row, column and text of each cell that calls its row a total."""
        if not len(columns := np.flatnonzero(~self._plain)):
            return []
        cells = pa.concat_arrays([rows.columns[at] for at in columns.tolist()])
        encoded = cells.fill_null("").dictionary_encode()
        codes = encoded.indices.to_numpy().reshape(len(columns), -1)
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary))
        said = ~_mask(pc.is_in(texts, pa.array([*cell_kinds.MISSING, *self._missing])))
        boolean = _mask(pc.is_in(texts, pa.array(BOOLEANS)))
        number = _matches(texts, cell_kinds.NUMBER_LIKE) & said
        word = said & ~number & ~boolean

        def count(kind: Array) -> Array:
            counts: Array = (kind[codes] & sound).sum(axis=1)
            return counts

        self._numbers[columns] += count(number)
        self._words[columns] += count(word)
        self._booleans[columns] += count(boolean)
        numbers = pc.if_else(number, texts, None)
        clear = ~_matches(numbers, cell_kinds.EITHER_MARK)
        for mark, other in _OTHER.items():
            holds = pc.if_else(pc.match_substring(numbers, other), numbers, None)
            grouped = _matches(holds, cell_kinds.with_groups(mark, other))
            decimals = _matches(numbers, cell_kinds.with_decimals(mark, other)) & clear
            self._grouped[mark][columns] += count(grouped)
            self._telling[mark][columns] += count(grouped | decimals)
        for at, own in zip(columns.tolist(), codes, strict=True):
            if len(self._different_words[at]) <= _FEW:
                some = np.unique(own[word[own]])[: _FEW + 1]
                self._different_words[at].update(texts.take(some).to_pylist())
        styles = self._styles()
        marks = np.array([styles[at].decimal for at in columns.tolist()])
        for mark in set(marks.tolist()):
            read = read_numbers(numbers, Numbers(mark, certain=True))[0]
            values[columns[marks == mark]] = read[codes[marks == mark]]
        total = _matches(pc.if_else(word, texts, None), TOTAL_WORD)
        return [
            (int(row), int(columns[at]), texts[codes[at, row]].as_py())
            for at, row in zip(*np.nonzero(total[codes] & sound), strict=True)
        ]

    def _text(self) -> Array:
        """Which columns are mostly words, other than a few placeholders among many numbers."""
        measured = np.array([len(some) > _FEW for some in self._different_numbers])
        measured &= np.array([len(some) <= _FEW // 4 for some in self._different_words])
        text: Array = (self._words + self._booleans > self._numbers) & ~measured
        return text & ~self._truths()

    def _truths(self) -> Array:
        truths: Array = (self._booleans > 0) & (self._words == 0)
        truths &= np.array([some <= {0, 1} for some in self._different_numbers])
        return truths

    def _styles(self) -> list[Numbers]:
        """A column's own numbers tell its decimal mark. Where they do not, the file's do.

        A mark groups thousands only where some number shows it, or where commas between
        fields and points in numbers leave no doubt.
        """
        numeric = ~self._text()
        told = {mark: int(counts[numeric].sum()) for mark, counts in self._telling.items()}
        usual = "," if self._separator == ";" else "."
        common = max((usual, _OTHER[usual]), key=told.__getitem__)
        shown = self._grouped[common][numeric].any()
        shown |= self._separator != ";" and common == "." and told["."] > 0
        agreed = shown and not told[_OTHER[common]]
        styles = []
        for at, truths in enumerate(self._truths().tolist()):
            other = _OTHER[common]
            mark = other if self._telling[other][at] > self._telling[common][at] else common
            own = self._grouped[mark][at] and not self._telling[_OTHER[mark]][at]
            certain = bool(self._decimal or agreed or own)
            styles.append(Numbers(self._decimal or mark, certain, truths, self._missing))
        return styles

    def contents(self) -> Contents:
        text = self._text()
        styles = {at: style for at, style in enumerate(self._styles()) if style != Numbers()}
        return Contents(
            frozenset(np.flatnonzero(text).tolist()), styles, self._totals.places(~text)
        )
