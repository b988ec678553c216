"""How a delimited file is written, judged by its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise

from expctl.core.errors import MalformedData, NeedsReaderKey
from expctl.data.formats.table.cell_kinds import MISSING, is_number
from expctl.data.formats.table.layout import loose
from expctl.data.opening import open_text, undecodable

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""
CSV_SEPARATORS, UCI_SEPARATORS = "\t;,|", SPACES + ";,"

_SAMPLE_LINES, _SAMPLE_BYTES, _MOST_TITLE_ROWS = 1000, 1 << 16, 30
_BETWEEN_SPACES = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


class NoHeader(NeedsReaderKey):
    """A table's first row looks like data."""


@contextmanager
def long_cells() -> Iterator[None]:
    """Lifts the csv module's limit on a cell's length, which belongs to the whole process."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def records(lines: Iterable[str], separator: str, quotes: bool) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, after the number of lines read up to its end."""
    if separator == SPACES:
        yield from enumerate(map(_quoted_words if quotes else str.split, lines), 1)
    else:
        quote = '"' if quotes else None
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote)
        yield from ((reader.line_num, cells) for cells in reader)


def _quoted_words(line: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in _BETWEEN_SPACES.findall(line)]


@dataclass(frozen=True)
class TextFile:
    """A delimited file, and what the config says of how it is written."""

    path: str
    encoding: str
    separators: str
    """The separators that the file may have."""
    quotes: bool | None
    """Whether `"` encloses cells. None: it does, unless that would swallow rows."""


@dataclass(frozen=True)
class Dialect:
    file: TextFile
    separator: str
    lines_above: int
    """The lines before the first row of data."""
    names: tuple[str, ...]
    """The columns' names; empty text for one that has none."""
    sample: list[list[str]]
    """The first rows of data."""


@dataclass(frozen=True)
class _Guess:
    """The first lines, split by one separator."""

    separator: str
    rows: list[tuple[int, list[str]]]
    width: int
    lines: Sequence[str]

    @classmethod
    @lru_cache(8)  # A check opens its file many times, and a sweep does for each trial.
    def of(cls, lines: tuple[str, ...], separator: str, quotes: bool) -> "_Guess":
        rows = []
        with suppress(csv.Error), long_cells():
            for end, cells in records(lines, separator, quotes):
                if any(cells := [cell.strip() for cell in cells]):
                    rows.append((end, cells))
        widths = Counter(len(cells) for _, cells in rows)
        return cls(separator, rows, max(widths, key=lambda w: (widths[w], w), default=0), lines)

    @property
    def regular(self) -> bool:
        return sum(len(cells) == self.width for _, cells in self.rows) > len(self.rows) / 2

    def header_row(self, wanted: Collection[str]) -> tuple[int, int]:
        """The likeliest header below any title, and how many wanted columns it names."""
        top = [cells for _, cells in self.rows[:_MOST_TITLE_ROWS]]
        used = max((sum(map(bool, cells)) for cells in top if len(cells) == self.width), default=0)
        merits = []
        for cells in top:
            filled = sum(map(bool, cells))
            full = filled > used / 2 or (filled == used - 1 and not cells[0])
            merits.append((len(set(map(loose, cells)).intersection(wanted)), full))
            if all(merits[-1]):
                break
        if self.has_row_names(0) and self.lines[self.rows[0][0] - 1].startswith('"'):
            merits[0] = (merits[0][0], True)
            if merits[0] == max(merits) and len(top[0]) > 1:
                return 0, merits[0][0]
        best, named = merits.index(max(merits)), max(merits)[0]
        while not named and best + 1 < len(top) and self._title(top[best], top[best + 1]):
            best += 1
        return best, named

    def _title(self, cells: list[str], below: list[str]) -> bool:
        """Whether a row is a title that happens to hold the separator."""
        narrower = sum(map(bool, cells)) < sum(map(bool, below)) and bool(cells[0])
        return narrower and not any(map(is_number, below))

    def has_row_names(self, row: int) -> bool:
        """Whether the rows below this header each begin with a name of their own, as R's do."""
        header, below = self.rows[row][1], self.rows[row + 1 :]
        longer = [(end, cells) for end, cells in below if len(cells) == len(header) + 1]
        if 10 * len(longer) <= 9 * len(below) or not any(cells[-1] for _, cells in longer):
            return False
        names = [cells[0] for _, cells in longer]
        if len(set(names)) < len(names):
            return False
        if self.lines[longer[0][0] - 1].startswith('"'):
            return True
        # Otherwise numbers could be the halves of others with decimal commas.
        counted = all(map(str.isdecimal, names)) and names[0] == "1"
        counted = counted and all(b == str(int(a[:18]) + 1) for a, b in pairwise(names))
        return len(header) > 1 and (counted or not any(map(is_number, names)))


def with_header(file: TextFile, wanted: Collection[str], certain: bool) -> Dialect:
    """`wanted` are the names of the columns that the config asks for.

    Unless it is `certain` that there is a header, one that looks like data is refused.
    """
    wanted = set(map(loose, wanted))

    def merit(guess: _Guess) -> tuple[int, ...]:
        row, named = guess.header_row(wanted)
        end, cells = guess.rows[row]
        split = len(cells) > 1 or not set(cells[0]).intersection(CSV_SEPARATORS)
        tabular = guess.regular and len(cells) > 1
        return named, split, not _mostly_numbers(cells), tabular, len(cells) == guess.width, -end

    guess = max(_guesses(file), key=merit)
    row, named = guess.header_row(wanted)
    end, names = guess.rows[row]
    names = ["", *names] if guess.has_row_names(row) else names
    below = [cells for _, cells in guess.rows[row + 1 :]]
    if not (named or certain) and (found := _sign_of_data(names, below)):
        raise NoHeader(
            f"{file.path}, line {end}: expected a header of column names, but found {found}; "
            "a table with no header is `format: uci`, and if this is one, set reader.header=true",
            "header",
        )
    return Dialect(file, guess.separator, end, tuple(names), below)


def header_among(
    rows: list[tuple[int, list[str]]],
    wanted: Collection[str],
    certain: bool,
    where: Callable[[int], str],
) -> tuple[int, tuple[str, ...]]:
    """As `with_header`, for rows that are already cells: the header's place, and its names."""
    row, named = _Guess("", rows, len(rows[0][1]), ()).header_row(set(map(loose, wanted)))
    (place, names), below = rows[row], [cells for _, cells in rows[row + 1 :]]
    if not (named or certain) and (found := _sign_of_data(names, below)):
        raise NoHeader(
            f"{where(place)}: expected a header of column names, but found {found}; "
            "set reader.header to false if there is none, and to true if this is one",
            "header",
        )
    return place, tuple(names)


def _sign_of_data(names: list[str], below: list[list[str]]) -> str | None:
    """What shows that a first row is like the others. A word above numbers shows that it is not."""
    if names == list(map(str, range(len(names)))):  # as pandas names columns that have no names
        return None
    rows = [cells for cells in below if len(cells) >= len(names) and cells != names]
    columns = list(zip(names, zip(*rows, strict=False), strict=False))
    above_numbers = [name for name, cells in columns if _mostly_numbers(cells)]
    if _mostly_numbers(names):
        return "numbers"
    if any(name.lower() not in MISSING and not is_number(name) for name in above_numbers):
        return None
    if number := next(filter(is_number, above_numbers), None):
        return f"the number {number}"
    again = (name for name, cells in columns if name and name in cells)
    return next((f"{name!r}, which is also a value of its column" for name in again), None)


def without_header(file: TextFile) -> Dialect:
    """The columns are named by their positions."""

    def merit(guess: _Guess) -> tuple[bool, float]:
        cells = [cell for _, row in guess.rows for cell in row]
        number = r"[-+]?(?:\d*[.,])?\d+([eE][+-]?\d+)?"
        numbers = sum(bool(re.fullmatch(number, cell)) for cell in cells)
        return guess.regular and guess.width > 1, numbers / len(cells)

    guess = max(_guesses(file), key=merit)
    names = tuple(map(str, range(guess.width)))
    return Dialect(file, guess.separator, 0, names, [cells for _, cells in guess.rows])


def _guesses(file: TextFile) -> list[_Guess]:
    lines: list[str] = []
    size, separators = 0, file.separators
    with open_text(file.path, None, file.encoding) as text:
        for line in islice(text, _SAMPLE_LINES):
            if "\0" in line:
                raise undecodable(file.path, len(lines) + 1, file.encoding)
            lines.append(line)
            if (size := size + len(line)) > _SAMPLE_BYTES and len(lines) > 2 * _MOST_TITLE_ROWS:
                break
    if lines and (said := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's hint
        lines[0], separators = "\n", said[1] if said[1] in separators else separators
    present = [mark for mark in separators if mark == SPACES or any(mark in line for line in lines)]
    absent = [mark for mark in separators if mark not in present]
    tried = (_Guess.of(tuple(lines), m, file.quotes is not False) for m in present + absent[:1])
    if not (guesses := [guess for guess in tried if guess.rows]):
        raise MalformedData(f"{file.path} holds no records")
    return guesses


def _mostly_numbers(cells: Sequence[str]) -> bool:
    said = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, said)) > len(said)
