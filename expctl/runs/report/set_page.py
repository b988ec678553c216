"""The report of a sweep, or of any set of runs."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from expctl.runs.compare.groups import repetition
from expctl.runs.compare.latex import latex
from expctl.runs.compare.listing import common_scores
from expctl.runs.compare.table import Figure, ScoreTable, spelled
from expctl.runs.display.summary import Grid, duration, figure
from expctl.runs.records.folder import REPORT
from expctl.runs.records.notes import shown_notes
from expctl.runs.records.results import titles
from expctl.runs.records.trials import sweep_of
from expctl.runs.report.charts import COLOURS, Axis, Series, chart, drawable
from expctl.runs.report.effects import effects_table
from expctl.runs.report.markup import Content, Html, document, folded, section, table, tag
from expctl.runs.report.notes import notes_of
from expctl.runs.report.predictions import MOST_GROUPS, compared_curves
from expctl.runs.report.run_page import Tile, curve, details, gallery, tiles
from expctl.runs.report.run_set import Member, RunSet

MOST_KEYS = 12
MOST_SCORES = 4
MOST_CURVES = 50


def set_page(runs: RunSet, folder: Path) -> str:
    """The page of a set of runs, with links from `folder` to each run's own report."""
    sign = -1 if runs.maximize else 1
    members = sorted(runs.members, key=lambda m: (m.reached is None, sign * (m.reached or 0)))
    members.sort(key=lambda m: (m.value is None, sign * (m.value or 0)))
    keys = list(dict.fromkeys(key for member in members for key in member.keys))[:MOST_KEYS]
    counts = Counter(member.status for member in members)
    note = f"{len(members):,} runs: " + ", ".join(f"{n:,} {word}" for word, n in counts.items())
    if any(member.value is not None for member in members):
        note += f". Ranked by {runs.objective}, {'highest' if runs.maximize else 'lowest'} first."
    ranking: Content = _ranking(members, keys, runs.objective, folder)
    if runs.table:
        before = folded("Before the new seeds", _groups(runs.before)) if runs.before else None
        ranking = _groups(runs.table), before, folded("Every run", ranking)
    shown = _leading(runs, members)
    charted = [key for key in keys if not repetition(key)] or keys
    tried = [member for member in members if not member.confirms]
    return document(
        runs.title,
        tag("h1", runs.title),
        tag("p.note", note),
        _sweep_notes(members),
        tiles(_headlines(runs, members[0], keys)) if members else None,
        tag("p.remark", runs.remark) if runs.remark else None,
        section("Which keys mattered", effects_table(runs.effects)),
        section("Ranking" if len(runs.groups) != 1 else "Scores", ranking),
        section(f"{runs.objective} by key", gallery(_against(runs, tried, key) for key in charted)),
        section("Test curves", compared_curves(runs.groups)),
        section("Learning curves", gallery(_curves(runs, members))),
        section("Not completed", _causes(members)),
        details(shown.run, f" ({shown.title})") if shown and shown.run else None,
    )


def _sweep_notes(members: Sequence[Member]) -> Content:
    sweep, *others = {sweep_of(member.run.folder) for member in members if member.run} or {None}
    return notes_of(shown_notes(sweep)) if sweep and not others else None


def _leading(runs: RunSet, members: Sequence[Member]) -> Member | None:
    """The first run of the best group, and not the luckiest."""
    first = next((run for group in runs.groups for run in group.runs), None)
    return next((m for m in members if m.run and (first is None or m.run is first)), None)


def _headlines(runs: RunSet, best: Member, keys: Sequence[str]) -> list[Tile]:
    """The leader's objective and keys: over all its seeds, and not those of the luckiest."""
    if runs.table is None:
        chosen = [Tile(key, spelled(best.keys.get(key))) for key in keys[:3]]
        objective = Tile(f"best {runs.objective}", figure(best.value))
        return [] if best.value is None else [objective, *chosen]
    found, over = runs.table, f"over {runs.table.counts[0]} runs"
    scores = [
        Tile(c.name, str(c.figures[0]), over + (f"\nbaseline: {c.baseline}" if c.baseline else ""))
        for c in found.columns
        if c.figures[0]
    ]
    if len(runs.groups) == 1 or not scores:
        return scores[:MOST_SCORES]
    chosen = [Tile(key, values[0]) for key, values in found.keys.items()]
    return (
        [scores[0]._replace(name=f"best {scores[0].name}"), *chosen[:3]] if runs.objective else []
    )


def _groups(found: ScoreTable) -> Content:
    """The first score stands before the keys, so that long values cannot push it out of sight."""

    def cell(shown: Figure | None) -> str:
        return tag("b", str(shown)) if shown and shown.is_best else str(shown or "")

    places = range(1, len(found.counts) + 1)
    scores = [
        (c.title, [cell(f) for f in c.figures], [f and f.value for f in c.figures])
        for c in found.columns
    ]
    columns: list[tuple[str, Sequence[str], Sequence[object]]] = [
        ("#", [str(place) for place in places], places),
        *scores[:1],
        *((key, [_value(text) for text in texts], texts) for key, texts in found.keys.items()),
        ("n", [str(count) for count in found.counts], found.counts),
        *scores[1:],
    ]
    header, cells, values = zip(*columns, strict=True)
    grid = Grid(header, list(zip(*cells, strict=True)), 1 + len(scores[:1]) + len(found.keys))
    below = [
        ["", row[len(found.keys) + 1], *row[: len(found.keys) + 1], *row[len(found.keys) + 2 :]]
        for row in found.baseline_rows(cell)
    ]
    return (
        table(grid, list(zip(*values, strict=True)), below),
        tag("p.note.caption", found.caption),
        folded("As LaTeX", tag("pre", latex(found))),
    )


def _value(text: str) -> Html:
    """A key's value, whole. A long one wraps, also after a bracket."""
    if len(text) <= 20:
        return tag("span", text)
    return tag("span.long", ((part, Html("<wbr>")) for part in re.split(r"(?<=[(/])", text)))


def _causes(members: Sequence[Member]) -> Html | None:
    labels = defaultdict(list)
    for member in members:
        if member.cause:
            labels[member.status, member.cause].append(member.label)
    rows = [[", ".join(names), *why] for why, names in labels.items()]
    return table(Grid(["runs", "status", "cause"], rows, text_columns=3)) if rows else None


def _ranking(
    members: Sequence[Member], keys: Sequence[str], objective: str | None, folder: Path
) -> Html:
    found = common_scores([member.run for member in members if member.run])
    scores = [name for name in found if name != objective][: MOST_SCORES - 1]
    rows, values = [], []
    for place, member in enumerate(members, 1):
        run = member.run
        leading = [member.value] if objective else []
        figures = [run.scores.get(name) if run else None for name in scores]
        seconds = run.record.get("seconds") if run else None
        given = [member.keys.get(key) for key in keys]
        values.append([place, member.label, *leading, *given, member.status, *figures, seconds])
        texts = [*map(figure, leading), *(_value(spelled(value)) for value in given), member.status]
        rows.append(
            [str(place), _link(member, folder), *texts, *map(figure, figures), duration(seconds)]
        )
    header = ["#", "run", *filter(None, [objective]), *keys, "status", *scores, "time"]
    return table(Grid(header, rows, text_columns=len(header) - len(scores) - 1), values)


def _link(member: Member, folder: Path) -> str:
    if member.run is None or not (report := member.run.folder / REPORT).is_file():
        return member.label
    return tag("a", member.label, href=quote(os.fsencode(os.path.relpath(report, folder))))


def _against(runs: RunSet, members: Sequence[Member], key: str) -> Html:
    """Each run's objective by one key, and the mean wherever runs share a value of it."""
    scored = [(m, m.value) for m in members if m.value is not None and drawable(m.value)]
    ended = len(scored)
    scored += [(m, m.reached) for m in members if m.reached is not None and drawable(m.reached)]
    given: list[Any] = [member.keys.get(key) for member, _ in scored]
    names = list(dict.fromkeys(spelled(value) for value in given))
    if len(names) < 2:
        return Html()
    numbers = all(drawable(value) and not isinstance(value, bool) for value in given)
    if numbers and len(names) > COLOURS:
        axis, xs = Axis.over(given, whole=all(isinstance(v, int) for v in given), span=20), given
    else:
        names.sort(key=float if numbers else str)
        axis, xs = Axis.of_names(names), [names.index(spelled(v)) for v in given]
    points = [(x, value) for x, (_, value) in zip(xs, scored, strict=True)]
    notes = [f"{m.title}, {key}={spelled(m.keys.get(key))}: {figure(v)}" for m, v in scored]
    stopped = Series("stopped", points[ended:], 3, False, notes[ended:], "fine")
    points, notes = points[:ended], notes[:ended]
    shared = defaultdict(list)
    for x, value in points:
        shared[x].append(value)
    # A mean of the survivors alone would flatter a value that was mostly stopped.
    means = [] if stopped.points else sorted((x, fmean(ys)) for x, ys in shared.items())
    series = [
        Series("best run", [] if runs.table else points[:1], 1, line=False, notes=notes[:1]),
        Series("mean", means if 2 * len(means) <= len(points) else [], 2, line=numbers),
        Series("runs", points, 0, line=False, notes=notes),
        stopped,
    ]
    return chart(key, "", series, axis)


def _curves(runs: RunSet, members: Sequence[Member]) -> Iterator[Content]:
    """The leaders in colour over the others in grey; validation's curve where there is one."""
    charts: defaultdict[str, list[Series]] = defaultdict(list)
    ranks = {run.folder: n for n, group in enumerate(runs.groups) for run in group.runs}
    for place, member in enumerate(members[:MOST_CURVES]):
        label, colour = member.title, place if place < 3 or len(members) <= COLOURS else None
        if runs.table and len(runs.groups) > 1:
            rank = ranks.get(member.run.folder) if member.run else None
            is_leading = rank is not None and rank < MOST_GROUPS
            label, colour = (f"rank {(rank or 0) + 1}", rank) if is_leading else (label, None)
        results = member.run.results if member.run else []
        for title, entry in zip(titles(results), results, strict=True):
            epochs = entry.get("epochs") or [{}]
            key = "validation" if epochs[0].get("validation") else "metrics"
            for node in epochs[0].get(key, ()):
                name = f"{title}: {'validation ' if key == 'validation' else ''}{node}"
                charts[name].append(Series(label, curve(epochs, key, node), colour))
    for name, series in charts.items():
        yield chart(name, "epoch", series)
