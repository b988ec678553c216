"""Classes and words: their mapping files, their order, and their codes while a file is parsed."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.streams import Array
from expctl.data.opening import open_text

NO_LABEL = -1
"""The code of an empty cell, or of a sample in a malformed record."""

MISSING_LABELS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan"])
"""How R, pandas and spreadsheets write a label that is not there."""
BOOLEANS = ("false", "true")
"""The spellings of truth values, in any letter case."""

_THOUSANDS = re.compile(r"(-?[1-9]\d{0,2})[.,]000")
"""A whole number with three decimals, or so many thousands."""
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_LOOK_ALIKES = {0xA0: 32, 0x202F: 32} | {0xFEE0 + code: code for code in range(33, 127)}
"""No-break spaces and full-width forms."""
_WORD_AND_CLASS = re.compile(r"\d+\t *[\d.e+]+\t(\S+)\t\d+")


def read_labels(path: str, encoding: str = "utf-8") -> tuple[str, ...]:
    """A mapping file's labels: one to a line, or the words of a `write_word_and_class` file."""
    lines: dict[str, int] = {}
    with open_text(path, None, encoding) as file:
        for number, line in enumerate(file, 1):
            if not (label := _label_on(line.strip())):
                continue
            if (first := lines.setdefault(label, number)) != number:
                raise MalformedData(f"{path}, line {number}: {label!r} is also on line {first}")
    if not lines:
        raise MalformedData(f"{path} lists no labels")
    return tuple(lines)


def _label_on(line: str) -> str:
    if entry := _WORD_AND_CLASS.fullmatch(line):
        return entry[1]
    if re.fullmatch(r'".*[,; ].*"', line):  # as a spreadsheet saves a column
        return line[1:-1].replace('""', '"')
    return line


def plain(label: str) -> str:
    """One spelling for labels that differ only by the program that saved them."""
    label = unicodedata.normalize("NFC", label.strip().translate(_LOOK_ALIKES))
    if (whole := re.fullmatch(r"(-?\d+)[.,]0+", label)) and not _THOUSANDS.fullmatch(label):
        return whole[1]
    return label if label.endswith("'") else _unguarded(label)


def _unguarded(label: str) -> str:
    """A label without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return label[1:] if re.match(r"'+[=+\-@]", label) else label


def classes_of(found: Collection[str]) -> tuple[str, ...]:
    """The sorted classes that a file's different labels stand for."""
    decimals = not _shows_thousands(found)
    classes: dict[str, str] = {}
    for label in sorted(found):
        if decimals and label.endswith(".000"):
            label = _whole(label)
        classes.setdefault(label.lower() if label.lower() in BOOLEANS else label, label)
    return sorted_labels(classes.values())


def spelled_as(classes: Iterable[str], found: Sequence[str]) -> list[str]:
    """A file's labels, with each that is another spelling of a class replaced by that class."""
    exact = {plain(label) for label in classes}
    if exact.issuperset(found):
        return list(found)
    decimals = not _shows_thousands(found)

    def core(label: str) -> str:
        label = _unguarded(label).strip('"')
        return label.lower() if label.lower() in BOOLEANS else label

    by_core = {core(label): label for label in sorted(exact)}
    return [
        label if label in exact else by_core.get(core(_whole(label) if decimals else label), label)
        for label in found
    ]


def _whole(label: str) -> str:
    return match[1] if (match := _THOUSANDS.fullmatch(label)) else label


def _shows_thousands(labels: Iterable[str]) -> bool:
    """Whether 1.000 is a thousand beside these: no one format writes it and 5 as decimals."""
    return any(re.fullmatch(r"-?[1-9]\d{0,2}(([.,]\d{3}){2,})?", label) for label in labels)


def sorted_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The labels in sorted order; by value if all are numbers."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(label) for label in ordered):
        ordered.sort(key=float)
    return tuple(ordered)


def look_alikes(labels: Sequence[str]) -> tuple[str, str] | None:
    """Two labels that differ only in letter case, spacing or a full stop."""
    spellings: dict[str, str] = {}
    for label in labels:
        bare = " ".join(label.casefold().rstrip(".").split())
        if len(bare) > 1 and spellings.setdefault(bare, label) != label:
            return spellings[bare], label
    return None


def doubt_about(labels: Sequence[str]) -> str | None:
    """Why some of these may be slips of typing, and not classes of their own."""
    if pair := look_alikes(labels):
        return f"{pair[0]!r} and {pair[1]!r} look alike, but are two classes"
    words = [label for label in labels if not _NUMBER.fullmatch(label)]
    if len(words) == 1 and len(labels) > 2:
        return f"{words[0]!r} is a class, though all the others are numbers"
    return None


class Vocabulary(dict[str, int]):
    """Codes for labels, in order of appearance. The classes' order is applied after parsing."""

    def __init__(self, missing: Collection[str] = MISSING_LABELS) -> None:
        super().__init__()
        self._missing = {"", *missing}

    def __missing__(self, label: str) -> int:
        self[label] = code = len(self)
        return code

    def codes(self, labels: Iterable[Any]) -> Array:
        """The codes of class names or numbers. None, empty and missing labels are `NO_LABEL`."""
        names = (plain(_text(label)) for label in labels)
        return np.array([NO_LABEL if n in self._missing else self[n] for n in names], np.int32)

    def verbatim(self, texts: Iterable[str]) -> Array:
        """The codes of words and free text, where each spelling counts and none is missing."""
        return np.fromiter(map(self.__getitem__, texts), np.int32)

    def encode(self, values: Array) -> Array:
        """`codes` for a long array."""
        distinct, positions = np.unique(values, return_inverse=True)
        codes: Array = self.codes(distinct.tolist())[positions.ravel()]
        return codes


class Vocabularies(dict[str, Vocabulary]):
    """A vocabulary for each name, made when it is first asked for."""

    def __init__(self, missing: Callable[[str], Collection[str]]) -> None:
        super().__init__()
        self._missing = missing

    def __missing__(self, name: str) -> Vocabulary:
        return self.setdefault(name, Vocabulary(self._missing(name)))


def _text(label: Any) -> str:
    if label is None or label != label:
        return ""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)
