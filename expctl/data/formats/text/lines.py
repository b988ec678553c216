"""The sentences of a text file, as lists of words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from expctl.core.progress import Advance
from expctl.data.opening import open_text, undecodable

_METADATA = re.compile(r"# ?[\w.]+ =|# new(doc|par)\b")
_EXTRA_TOKEN = re.compile(r"\d+[-.]\d+")
"""The number of a CoNLL-U token that spans several words, or that is not in the text."""
_SKIPPED = "-DOCSTART-"
"""Begins a line that is neither a token nor the end of a sentence."""
_UD_COLUMNS = 10
_SAMPLE_CHARACTERS = 1 << 18

Row = tuple[int, list[str]]
"""A line's number and cells."""


@dataclass(frozen=True)
class Sentence:
    line: int
    columns: dict[int, list[str]]
    """The words of each column that was asked for; in plain text, of column 0."""
    fault: tuple[int, str] | None = None
    text: str = ""
    """In plain text, the line without its end."""


def text_lines(path: str, advance: Advance | None, encoding: str) -> Iterator[str]:
    with open_text(path, advance, encoding) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise undecodable(path, number, encoding)
            yield line


def plain_sentences(lines: Iterable[str]) -> Iterator[Sentence]:
    for number, line in enumerate(lines, 1):
        if words := line.split():
            yield Sentence(number, {0: words}, text=line.rstrip("\r\n"))


@dataclass(frozen=True)
class TokenLayout:
    """How a file with a token on each line is written, judged by its first lines."""

    width: int
    tabs: bool
    numbered: bool
    """Whether the first column counts the tokens of each sentence."""
    ud: bool
    """Whether it is CoNLL-U, the format of Universal Dependencies."""
    tags: frozenset[str]
    """The tags that were seen in the last column."""
    sentences: int
    tokens: int
    """How many tokens the first lines have. `sentences` counts the same lines."""

    @classmethod
    def of(cls, path: str, encoding: str) -> "TokenLayout":
        with open_text(path, None, encoding) as file:
            lines = file.readlines(_SAMPLE_CHARACTERS)
        groups = [[row for row in rows if row[1][0][0] != "#"] for rows in _paragraphs(lines)]
        groups = list(filter(None, groups)) or list(_paragraphs(lines))
        rows = [row for group in groups for row in group]
        widths = Counter(len(cells) for _, cells in rows)
        width = max(widths, key=widths.__getitem__, default=1)
        named = path.lower().removesuffix(".gz").endswith(".conllu")
        numbered = width > 2 - named and 2 * sum(map(_counts_tokens, groups)) > len(groups)
        return cls(
            width,
            tabs=2 * sum("\t" in lines[number - 1].strip() for number, _ in rows) > len(rows),
            numbered=numbered,
            ud=numbered and (named or (width == _UD_COLUMNS and _has_heads(rows))),
            tags=frozenset(cells[-1] for _, cells in rows),
            sentences=len(groups),
            tokens=len(rows),
        )

    def read(self, lines: Iterable[str], columns: Sequence[int]) -> Iterator[Sentence]:
        needed = max(-1, *columns) + 1 - min(0, *columns)  # from the left, and from the right
        for rows in _paragraphs(self._without_comments(lines)):
            if self.ud:
                rows = [row for row in rows if not _EXTRA_TOKEN.fullmatch(row[1][0])]
            faults = ((n, fault) for n, cells in rows if (fault := self._fault(cells, needed)))
            if first := next(faults, None):
                yield Sentence(rows[0][0], {column: [] for column in columns}, first)
            elif rows:
                yield Sentence(rows[0][0], {at: [cells[at] for _, cells in rows] for at in columns})

    def _fault(self, cells: list[str], needed: int) -> str | None:
        if len(cells) != self.width or len(cells) < needed:
            return f"expected {max(self.width, needed)} columns, but found {len(cells)}"
        if self.ud and not cells[0].isdecimal():
            return f"expected the token's number, but found {cells[0][:40]!r}"
        return None

    def _without_comments(self, lines: Iterable[str]) -> Iterator[str]:
        """A comment stands before a sentence, or after the last as `#end document` does."""
        opening = before = True
        for line in lines:
            text = line.strip()
            may_be = text.startswith("#") and (before or self.numbered or text == "#end document")
            if may_be and not self._is_token(text, opening):
                yield _SKIPPED
            else:
                opening, before = opening and not text, not text
                yield line

    def _is_token(self, line: str, opening: bool) -> bool:
        """Whether a line that starts with # is a token, such as a hashtag, with its tags."""
        cells = _cells(line)
        if self.numbered or len(cells) != self.width or _METADATA.match(line):
            return False
        if self.tabs or self.width == 1:
            return "\t" in line or self.width == 1
        return cells[-1] in self.tags or cells[1] == "#" or not (opening or cells[0] == "#")


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("\t") if cell] if "\t" in line else line.split()


def _paragraphs(lines: Iterable[str]) -> Iterator[list[Row]]:
    rows: list[Row] = []
    for number, line in enumerate(lines, 1):
        if not (cells := _cells(line.strip())):
            if rows:
                yield rows
            rows = []
        elif cells[0] != _SKIPPED:
            rows.append((number, cells))
    if rows:
        yield rows


def _counts_tokens(rows: list[Row]) -> bool:
    numbers = [cells[0] for _, cells in rows if not _EXTRA_TOKEN.fullmatch(cells[0])]
    return bool(numbers) and all(text == str(count) for count, text in enumerate(numbers, 1))


def _has_heads(rows: list[Row]) -> bool:
    """Whether the seventh column numbers each word's head, and the second holds words."""
    full = [cells for _, cells in rows if len(cells) == _UD_COLUMNS]
    heads = all(cells[6].isdecimal() or cells[6] == "_" for cells in full)
    return heads and any(cells[1].isalpha() and not cells[3][:1].isdecimal() for cells in full)
