"""The sentences of a text file, as lists of words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_COMMENT = re.compile(r"# ?[\w.]+ =|# new(doc|par)\b")


@dataclass(frozen=True)
class Sentence:
    line: int
    columns: dict[int, list[str]]
    """The words of each column that was asked for; in plain text, of column 0."""
    fault: tuple[int, str] | None = None


def plain_sentences(lines: Iterable[str]) -> Iterator[Sentence]:
    for number, line in enumerate(lines, 1):
        if words := line.split():
            yield Sentence(number, {0: words})


def conll_sentences(lines: Iterable[str], columns: Sequence[int], ud: bool) -> Iterator[Sentence]:
    """`ud`: whether it is CoNLL-U, whose comments and extra tokens are left out."""
    width = None
    needed = max(-1, *columns) + 1 - min(0, *columns)  # from the left, and from the right
    for rows in _paragraphs(lines, ud):
        width = width or len(rows[0][1])
        wrong = ((n, len(row)) for n, row in rows if len(row) != width or len(row) < needed)
        if first := next(wrong, None):
            fault = f"expected {max(width, needed)} columns, but found {first[1]}"
            yield Sentence(rows[0][0], {column: [] for column in columns}, (first[0], fault))
        else:
            words = {column: [row[column] for _, row in rows] for column in columns}
            yield Sentence(rows[0][0], words)


def _paragraphs(lines: Iterable[str], ud: bool) -> Iterator[list[tuple[int, list[str]]]]:
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines, 1):
        if not (line := line.strip()):
            if rows:
                yield rows
            rows = []
            continue
        row = [cell.strip() for cell in line.split("\t") if cell] if "\t" in line else line.split()
        aside = not row[0].isdecimal() if ud else not rows and _COMMENT.match(line)
        if not aside and row[0] != "-DOCSTART-":
            rows.append((number, row))
    if rows:
        yield rows
