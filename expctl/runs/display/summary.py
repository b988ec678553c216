"""The table of results that ends a run, and how its figures are written."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expctl.runs.monitor import Result
from expctl.runs.records.results import best_models, kept_row, scored_rows


@dataclass(frozen=True)
class Grid:
    """A table as text, for a terminal, a log or a page."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The columns after these hold numbers."""

    def plain(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if index < self.text_columns else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )


def figure(value: float | None) -> str:
    """Four significant digits, and whole numbers in full."""
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def span(low: float, high: float) -> str:
    """An interval, to the decimal of the second digit of its width."""
    if not 1e-6 <= high - low < 1e9:
        return f"[{figure(low)}, {figure(high)}]"
    decimals = max(1 - math.floor(math.log10(high - low)), 0)
    return f"[{low:z.{decimals}f}, {high:z.{decimals}f}]"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def moment(timestamp: str) -> str:
    """A time of provenance.json, to the minute."""
    return timestamp[:16].replace("T", " ")


def setting(value: Any) -> str:
    """A config's value much as YAML spells it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """Text that begins like a formula is marked, so that a spreadsheet does not run it."""

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = setting(value)
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(map(cell, row) for row in [header, *rows])
    return table.getvalue()


def results_grid(results: Sequence[Result]) -> Grid:
    """A column for each node. A row for each action, and below it those that qualify it."""
    lines = [line for entry in results for line in _lines(entry)]
    nodes = list(dict.fromkeys(node for line in lines for node in line.metrics))
    rows = [
        [line.command, line.what, *(line.metrics.get(node, "") for node in nodes), *line.tail]
        for line in lines
    ]
    return Grid(["command", "", *nodes, "samples", "time"], rows, text_columns=2)


@dataclass(frozen=True)
class _Line:
    command: str
    what: str
    metrics: Mapping[str, str]
    tail: tuple[str, str] = ("", "")


def _lines(entry: Result) -> list[_Line]:
    rows, kept = scored_rows(entry), kept_row(entry)
    what = [] if entry["action"] == entry["command"] else [entry["action"]]
    metrics = _figures(kept.get("metrics"))
    if "models" in entry:
        what.append(f"best of {len(rows)} models" if len(rows) != 1 else "1 model")
        metrics = _with_epochs(best_models(entry))
    elif "epoch" in kept:
        epoch, last = kept["epoch"], rows[-1]["epoch"]
        what.append(f"epoch {epoch}" if epoch == last else f"keeps epoch {epoch} of {last}")
    if entry.get("status", "completed") != "completed":
        what.append(entry["status"])
    tail = figure(kept.get("samples")), duration(entry.get("seconds"))
    lines = [_Line(entry["command"], ", ".join(what), metrics, tail)]
    if kept.get("validation"):
        lines.append(_Line("", "validation", _figures(kept["validation"])))
    if intervals := entry.get("intervals"):
        lines.append(_Line("", "95% interval", {n: span(*ends) for n, ends in intervals.items()}))
    if entry.get("baseline"):
        lines.append(_Line("", "baseline", _figures(entry["baseline"])))
    return lines


def _figures(metrics: Mapping[str, float | None] | None) -> dict[str, str]:
    return {node: figure(value) or "nan" for node, value in (metrics or {}).items()}


def _with_epochs(best: Mapping[str, tuple[float, int]]) -> dict[str, str]:
    return {node: f"(epoch {epoch}) {figure(value)}" for node, (value, epoch) in best.items()}


def profile_grid(profile: Mapping[str, float]) -> Grid:
    total = sum(profile.values()) or 1
    rows = [[phase, duration(spent), f"{spent / total:.0%}"] for phase, spent in profile.items()]
    return Grid(["spent on", "time", "share"], rows)
