"""A table of means and deviations, and how it is written as text and as Markdown."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from expctl.runs.compare.groups import Group, Spread, baselines, repetitions
from expctl.runs.display.summary import Grid, setting

LONGEST_VALUE = 48
ARROWS = {"lower": "↓", "higher": "↑"}
_MOST_DECIMALS = 6


@dataclass(frozen=True)
class Figure:
    """A number, rounded for its column."""

    value: float
    text: str
    deviation: str = ""
    interval: tuple[str, str] | None = None
    n: int | None = None
    """How many runs have this score, if those are fewer than the row's."""
    is_best: bool = False

    def __str__(self) -> str:
        parts = [
            self.text,
            self.deviation and f"± {self.deviation}",
            self.interval and f"[{', '.join(self.interval)}]",
            self.n and f"(n = {self.n})",
        ]
        return " ".join(map(str, filter(None, parts)))


@dataclass(frozen=True)
class ScoreColumn:
    name: str
    figures: Sequence[Figure | None]
    direction: str | None = None
    baseline: Figure | None = None

    @property
    def title(self) -> str:
        return f"{self.name} {ARROWS[self.direction]}" if self.direction else self.name


@dataclass(frozen=True)
class ScoreTable:
    """A row for each group of runs: its values, its number of runs, and its scores."""

    keys: Mapping[str, Sequence[str]]
    counts: Sequence[int]
    columns: Sequence[ScoreColumn]
    caption: str

    @classmethod
    def of(
        cls, groups: Sequence[Group], scores: Sequence[str], directions: Mapping[str, str]
    ) -> "ScoreTable":
        names = dict.fromkeys(key for group in groups for key in group.values)
        keys = {key: [spelled(group.values.get(key)) for group in groups] for key in names}
        counts, spreads = [len(g.repeats) for g in groups], [g.spreads for g in groups]
        constant = baselines(groups)
        columns = [
            _column(
                name,
                [s.get(name) for s in spreads],
                counts,
                directions.get(name),
                constant.get(name),
            )
            for name in scores
        ]
        words, count = repetitions(groups), counts[0] if len(set(counts)) == 1 else "n"
        words = f"runs with different {words}" if " and " in words else words
        caption = f"Mean ± standard deviation over {count} {words}." if words else "One run each."
        if any(column.baseline for column in columns):
            caption += " The baseline always predicts what fits the training labels best."
        if any(figure and figure.is_best for column in columns for figure in column.figures):
            caption += " The best of each column is in bold."
        return cls(keys, counts, columns, caption)

    def baseline_rows(self, spell: Callable[[Figure | None], str]) -> list[Sequence[str]]:
        """The row that ends the table, if any score has a baseline."""
        row = ["baseline", *[""] * len(self.keys), *(spell(c.baseline) for c in self.columns)]
        return [row] if any(column.baseline for column in self.columns) else []

    def grid(self) -> Grid:
        """The table for a terminal, where a long value is cut to what tells it from the others."""
        columns = [
            *(shortened(values, LONGEST_VALUE) for values in self.keys.values()),
            [str(count) for count in self.counts],
            *([str(figure or "") for figure in column.figures] for column in self.columns),
        ]
        header = [*self.keys, "n", *(column.name for column in self.columns)]
        rows = [*zip(*columns, strict=True), *self.baseline_rows(lambda figure: str(figure or ""))]
        return Grid(header, rows, len(self.keys))

    def markdown(self) -> str:
        def cell(figure: Figure | None) -> str:
            return f"**{figure}**" if figure and figure.is_best else str(figure or "")

        columns = [
            *([_markdown(text) for text in (key, *values)] for key, values in self.keys.items()),
            ["n", *map(str, self.counts)],
            *([_markdown(c.title), *map(cell, c.figures)] for c in self.columns),
        ]
        rule = [":--"] * len(self.keys) + ["--:"] * (1 + len(self.columns))
        header, *rows = zip(*columns, strict=True)
        lines = [
            f"| {' | '.join(row)} |" for row in (header, rule, *rows, *self.baseline_rows(cell))
        ]
        return "\n".join([*lines, "", _markdown(self.caption), ""])


def _markdown(text: str) -> str:
    """An underscore within a word means nothing in Markdown, and is left readable."""
    marks = r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def spelled(value: Any) -> str:
    """A key's value in a table. The many digits of one that a search drew are rounded."""
    if isinstance(value, float) and len(repr(value)) > 12:
        return f"{value:.4g}"
    return "not set" if value is None else setting(value)


def shortened(texts: Sequence[str], room: int) -> list[str]:
    """Texts cut to about `room` characters, so that those that differ still do."""
    long = list(dict.fromkeys(text for text in texts if len(text) > room))
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*long, strict=False))
    start = max(len(list(alike)) - room // 3, 0) if len(long) > 1 else 0
    cut = {}
    for text in long:
        begin = min(start, len(text) - room + 1)
        part = f"…{text[begin:]}" if begin else text
        cut[text] = part if len(part) <= room else f"{part[: room - 1]}…"
    short = [cut.get(text, text) for text in texts]
    return short if len(set(short)) == len(set(texts)) else list(texts)


def _column(
    name: str,
    spreads: Sequence[Spread | None],
    counts: Sequence[int],
    direction: str | None,
    baseline: Spread | None,
) -> ScoreColumn:
    known = [spread for spread in spreads if spread]
    places = decimals([s.mean for s in known], [s.deviation or 0 for s in known])

    def figure(spread: Spread, count: int) -> Figure:
        deviation = "" if spread.deviation is None else rounded(spread.deviation, places)
        fewer = spread.n if spread.n < count else None
        return Figure(spread.mean, rounded(spread.mean, places), deviation, n=fewer)

    figures = [figure(s, count) if s else None for s, count in zip(spreads, counts, strict=True)]
    if direction and len(shown := {f.text: f.value for f in figures if f}) > 1:
        best = (min if direction == "lower" else max)(shown, key=shown.__getitem__)
        figures = [f and replace(f, is_best=f.text == best) for f in figures]
    return ScoreColumn(name, figures, direction, figure(baseline, 0) if baseline else None)


def decimals(values: Sequence[float], errors: Sequence[float]) -> int:
    """Enough places for two digits of the smallest error, but for at most four of a value."""

    def places(number: float, digits: int) -> int:
        return digits - 1 - math.floor(math.log10(number))

    needed = [
        min(places(error, 2), places(max(abs(value), error), 4)) if error else places(abs(value), 4)
        for value, error in zip(values, errors, strict=True)
        if value or error
    ]
    return max(0, max(needed, default=0))


def rounded(value: float, places: int, sign: str = "") -> str:
    if places > _MOST_DECIMALS or abs(value) >= 1e9:
        return f"{value:{sign}.4g}"
    return f"{value:{sign}z,.{places}f}"
