"""How a delimited file is written, judged by its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from expctl.core.errors import MalformedData
from expctl.data.formats.table_layout import Header, Numbers, loose
from expctl.data.opening import open_text, undecodable

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""
MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null"])
"""What a numeric cell with no value says, in lower case."""

_SAMPLE_LINES, _SAMPLE_BYTES, _MOST_TITLE_ROWS, _JUDGED_CELLS = 1000, 1 << 16, 30, 200
_SEPARATORS = "\t;,|"
_NUMBER_LIKE = re.compile(r"[-+−($€£]{0,3}\s?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?[-)%$€£\s]{0,3}")
_TELLING = {
    # The numbers whose decimal mark can only be this one.
    mark: re.compile(
        rf"^[^\d.,\n]*(?![1-9]\d{{0,2}}[{mark}]\d{{3}}[^\d\nEe]*$)"
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}'’ \xa0]\d{{3}})+)[{mark}]\d+(?:[eE][+-]?\d+)?[^\d\n]*$",
        re.MULTILINE,
    )
    for mark, other in (".,", ",.")
}


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, after the number of lines read up to its end."""
    if separator == SPACES:
        yield from enumerate((line.split() for line in lines), 1)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        yield from ((reader.line_num, cells) for cells in reader)


@dataclass(frozen=True)
class Dialect:
    separator: str
    lines_above: int
    """The lines before the first row of data."""
    header: Header


@dataclass(frozen=True)
class _Guess:
    """The first lines, split by one separator."""

    separator: str
    rows: list[tuple[int, list[str]]]
    width: int

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "_Guess":
        rows = []
        with suppress(csv.Error):
            for end, cells in records(lines, separator):
                if any(cells := [cell.strip() for cell in cells]):
                    rows.append((end, cells))
        widths = Counter(len(cells) for _, cells in rows)
        return cls(separator, rows, max(widths, key=lambda w: (widths[w], w), default=0))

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
        best, named = merits.index(max(merits)), max(merits)[0]
        while not named and best + 1 < len(top) and self._title(top[best], top[best + 1]):
            best += 1
        return best, named

    def _title(self, cells: list[str], below: list[str]) -> bool:
        """Whether a row is a title that happens to hold the separator."""
        narrower = sum(map(bool, cells)) < sum(map(bool, below)) and bool(cells[0])
        return narrower and not any(map(_NUMBER_LIKE.fullmatch, below))


def with_header(
    path: str, wanted: Collection[str], separator: str | None, decimal: str | None
) -> Dialect:
    """`wanted` are the names of the columns that the config asks for."""
    wanted = set(map(loose, wanted))

    def merit(guess: _Guess) -> tuple[int, ...]:
        row, named = guess.header_row(wanted)
        end, cells = guess.rows[row]
        split = len(cells) > 1 or not set(cells[0]).intersection(_SEPARATORS)
        tabular = guess.regular and len(cells) > 1
        return named, split, not _mostly_numbers(cells), tabular, len(cells) == guess.width, -end

    guess = max(_guesses(path, separator or _SEPARATORS), key=merit)
    row, named = guess.header_row(wanted)
    end, names = guess.rows[row]
    if not named and _mostly_numbers(names) and names != list(map(str, range(len(names)))):
        raise MalformedData(
            f"{path}, line {end}: expected a header of column names, but found numbers; "
            "a table with no header is `format: uci`"
        )
    return _dialect(path, guess, end, names, guess.rows[row + 1 :], decimal)


def without_header(path: str, separator: str | None, decimal: str | None) -> Dialect:
    """The columns are named by their positions."""

    def merit(guess: _Guess) -> tuple[bool, float]:
        cells = [cell for _, row in guess.rows for cell in row]
        numbers = sum(bool(re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][+-]?\d+)?", c)) for c in cells)
        return guess.regular and guess.width > 1, numbers / len(cells)

    guess = max(_guesses(path, separator or SPACES + ";,"), key=merit)
    return _dialect(path, guess, 0, list(map(str, range(guess.width))), guess.rows, decimal)


def _guesses(path: str, separators: str) -> list[_Guess]:
    lines: list[str] = []
    size = 0
    with open_text(path) as file:
        for line in islice(file, _SAMPLE_LINES):
            if "\0" in line:
                raise undecodable(path, len(lines) + 1)
            lines.append(line)
            if (size := size + len(line)) > _SAMPLE_BYTES and len(lines) > 2 * _MOST_TITLE_ROWS:
                break
    if lines and (said := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's hint
        lines[0], separators = "\n", said[1] if said[1] in separators else separators
    present = [mark for mark in separators if mark == SPACES or any(mark in line for line in lines)]
    absent = [mark for mark in separators if mark not in present]
    guesses = [guess for mark in present + absent[:1] if (guess := _Guess.of(lines, mark)).rows]
    if not guesses:
        raise MalformedData(f"{path} holds no records")
    return guesses


def _dialect(
    path: str,
    guess: _Guess,
    lines_above: int,
    names: list[str],
    rows: list[tuple[int, list[str]]],
    decimal: str | None,
) -> Dialect:
    columns = [[cells[at] for _, cells in rows if at < len(cells)] for at in range(len(names))]
    text = frozenset(at for at, cells in enumerate(columns) if _is_text(cells))
    numeric = chain.from_iterable(cells for at, cells in enumerate(columns) if at not in text)
    numbers = Numbers(decimal, True) if decimal else _number_style(numeric, guess.separator)
    return Dialect(guess.separator, lines_above, Header(path, tuple(names), text, numbers=numbers))


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(1 for _ in filter(None, map(_NUMBER_LIKE.fullmatch, cells)))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * _count_numbers(cells) > len(cells)


def _is_text(cells: Sequence[str]) -> bool:
    """Whether most of the cells that say anything are not numbers."""
    said = (cell for cell in cells if cell.lower() not in MISSING)
    judged = list(islice(said, _JUDGED_CELLS))
    return 2 * _count_numbers(judged) < len(judged)


def _number_style(cells: Iterable[str], separator: str) -> Numbers:
    """1,234 and 1.234 could be either; 0,5 and 1,234.5 tell."""
    text = "\n".join(cells)
    found = {mark: len(_TELLING[mark].findall(text)) if mark in text else 0 for mark in ".,"}
    if not any(found.values()):
        return Numbers("," if separator == ";" else ".")
    return Numbers(max(".,", key=found.__getitem__), certain=not all(found.values()))
