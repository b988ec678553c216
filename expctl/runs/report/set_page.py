"""The report of a sweep, or of any set of runs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from expctl.runs.compare.listing import common_scores, differing_keys, score_directions, short_names
from expctl.runs.compare.models import circumstances
from expctl.runs.display.summary import Grid, duration, figure, setting
from expctl.runs.records.folder import REPORT
from expctl.runs.records.results import titles
from expctl.runs.records.stored import StoredRun
from expctl.runs.report.charts import COLOURS, Axis, Series, chart, drawable
from expctl.runs.report.markup import Content, Html, document, folded, section, table, tag
from expctl.runs.report.run_page import curve, details, gallery, tiles

MOST_KEYS = 12
MOST_SCORES = 4
MOST_CURVES = 50
LONGEST_VALUE = 48


@dataclass(frozen=True)
class Member:
    """One run of a `RunSet`, such as a sweep's trial."""

    label: str
    status: str
    keys: Mapping[str, Any]
    """The keys that were swept, or in which the run differs from the others."""
    value: float | None
    """The run's value of the objective."""
    run: StoredRun | None
    """The run's records; None for a trial that left no folder."""
    cause: str = ""
    """Why the run did not complete."""

    @property
    def title(self) -> str:
        return f"trial {self.label}" if self.label.isdecimal() else self.label


@dataclass(frozen=True)
class RunSet:
    """Runs that are shown and ranked together."""

    title: str
    members: Sequence[Member]
    objective: str | None
    maximize: bool = False
    groups: Grid | None = None
    """The ranking with trials that differ only in seed taken together."""
    remarks: Sequence[str] = field(default_factory=tuple)

    @classmethod
    def of(cls, runs: Sequence[StoredRun]) -> "RunSet":
        """These runs as a set, ranked by their `objective` if they have one in common.

        Only a score that has one direction in all of them can rank them.
        """
        directions = defaultdict(set)
        for run in runs:
            for name, direction in score_directions(run).items():
                directions[name].add(direction)
        objectives = {setting(run.keys.get("objective")) for run in runs}
        scores = [name for name in common_scores(runs) if len(directions[name]) == 1]
        objective = objectives.pop() if len(objectives) == 1 and objectives <= {*scores} else None
        objective = objective or next(iter(scores), None)
        keys, data = differing_keys(runs), _differing_data(runs)
        members = [
            Member(
                label,
                run.status,
                hashes | {key: run.keys.get(key) for key in keys},
                run.scores.get(objective or "") if run.status == "completed" else None,
                run,
                run.record.get("error", ""),
            )
            for label, run, hashes in zip(short_names(runs), runs, data, strict=True)
        ]
        title = ", ".join(list(dict.fromkeys(run.name for run in runs))[:4])
        return cls(title, members, objective, maximize="higher" in directions[objective or ""])


def _differing_data(runs: Sequence[StoredRun]) -> list[dict[str, Any]]:
    """For each run, the hashes of the files that have one name in all runs but not one content."""
    facts, renamed = [circumstances(run) for run in runs], differing_keys(runs)
    keys = [
        key
        for key in dict.fromkeys(key for found in facts for key in found)
        if key.startswith("content of ")
        and key.rpartition(" ")[2] not in renamed
        and len({found[key] for found in facts if key in found}) > 1
    ]
    return [{key: found.get(key) for key in keys} for found in facts]


def set_page(runs: RunSet, folder: Path) -> str:
    """The page of a set of runs, with links from `folder` to each run's own report."""
    sign = -1 if runs.maximize else 1
    members = sorted(runs.members, key=lambda m: (m.value is None, sign * (m.value or 0)))
    keys = list(dict.fromkeys(key for member in members for key in member.keys))[:MOST_KEYS]
    counts = Counter(member.status for member in members)
    note = f"{len(members):,} runs: " + ", ".join(f"{n:,} {word}" for word, n in counts.items())
    if any(member.value is not None for member in members):
        note += f". Ranked by {runs.objective}, {'highest' if runs.maximize else 'lowest'} first."
    ranking: Content = _ranking(members, keys, runs.objective, folder)
    if runs.groups:
        means = [[cell.partition(" ±")[0] for cell in row] for row in runs.groups.rows]
        ranking = table(runs.groups, means), folded("Every trial", ranking)
    shown = next((member for member in members if member.run), None)
    return document(
        runs.title,
        tag("h1", runs.title),
        tag("p.note", note),
        tiles(_headlines(runs, members[0], keys)) if members else None,
        (tag("p.remark", remark) for remark in runs.remarks),
        section("Ranking", ranking),
        section(f"{runs.objective} by key", gallery(_against(members, key) for key in keys)),
        section("Learning curves", gallery(_curves(members))),
        section("Not completed", _causes(members)),
        details(shown.run, f" ({shown.title})") if shown and shown.run else None,
    )


def _headlines(runs: RunSet, best: Member, keys: Sequence[str]) -> list[tuple[str, str]]:
    """The leader's objective and keys: over all its seeds, and not those of the luckiest."""
    if best.value is None:
        return []
    cells = {key: _brief(best.keys.get(key)) for key in keys}
    value = figure(best.value)
    if runs.groups and runs.groups.rows:
        cells = dict(zip(runs.groups.header, runs.groups.rows[0], strict=True))
        value = cells.get(runs.objective or "", value)
    chosen = [(key, cells[key]) for key in keys if key in cells]
    return [(f"best {runs.objective}", value), *chosen[:3]]


def _causes(members: Sequence[Member]) -> Html | None:
    labels = defaultdict(list)
    for member in members:
        if member.cause:
            labels[member.status, member.cause].append(member.label)
    rows = [[", ".join(names), *why] for why, names in labels.items()]
    return table(Grid(["runs", "status", "cause"], rows, text_columns=3)) if rows else None


def _brief(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else setting(value)
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…"


def _ranking(
    members: Sequence[Member], keys: Sequence[str], objective: str | None, folder: Path
) -> Html:
    found = common_scores([member.run for member in members if member.run])
    scores = [name for name in found if name != objective][: MOST_SCORES - 1]
    rows, values = [], []
    for place, member in enumerate(members, 1):
        run = member.run
        figures = [member.value] if objective else []
        figures += [run.scores.get(name) if run else None for name in scores]
        seconds = run.record.get("seconds") if run else None
        given = [member.keys.get(key) for key in keys]
        values.append([place, member.label, member.status, *given, *figures, seconds])
        texts = [*map(_brief, given), *map(figure, figures), duration(seconds)]
        rows.append([str(place), _link(member, folder), member.status, *texts])
    header = ["#", "run", "status", *keys, *filter(None, [objective]), *scores, "time"]
    return table(Grid(header, rows, text_columns=3 + len(keys)), values)


def _link(member: Member, folder: Path) -> str:
    if member.run is None or not (report := member.run.folder / REPORT).is_file():
        return member.label
    return tag("a", member.label, href=quote(os.fsencode(os.path.relpath(report, folder))))


def _against(members: Sequence[Member], key: str) -> Html:
    """Each run's objective by one key, and the mean wherever runs share a value of it."""
    scored = [(m, m.value) for m in members if m.value is not None and drawable(m.value)]
    given: list[Any] = [member.keys.get(key) for member, _ in scored]
    names = list(dict.fromkeys(_brief(value) or "not set" for value in given))
    if len(names) < 2:
        return Html()
    numbers = all(drawable(value) and not isinstance(value, bool) for value in given)
    if numbers and len(names) > COLOURS:
        axis, xs = Axis.over(given, whole=all(isinstance(v, int) for v in given), span=20), given
    else:
        names.sort(key=float if numbers else str)
        axis, xs = Axis.of_names(names), [names.index(_brief(v) or "not set") for v in given]
    points = [(x, value) for x, (_, value) in zip(xs, scored, strict=True)]
    notes = [f"{m.title}, {key}={_brief(m.keys.get(key))}: {figure(v)}" for m, v in scored]
    shared = defaultdict(list)
    for x, value in points:
        shared[x].append(value)
    means = sorted((x, fmean(values)) for x, values in shared.items())
    series = [
        Series("best run", points[:1], 1, line=False, notes=notes[:1]),
        Series("mean", means if 2 * len(means) <= len(points) else [], 2, line=numbers),
        Series("runs", points, 0, line=False, notes=notes),
    ]
    return chart(key, "", series, axis)


def _curves(members: Sequence[Member]) -> Iterator[Content]:
    """The leaders in colour over the others in grey; validation's curve where there is one."""
    charts: defaultdict[str, list[Series]] = defaultdict(list)
    for place, member in enumerate(members[:MOST_CURVES]):
        results = member.run.results if member.run else []
        for title, entry in zip(titles(results), results, strict=True):
            epochs = entry.get("epochs") or [{}]
            key = "validation" if epochs[0].get("validation") else "metrics"
            for node in epochs[0].get(key, ()):
                name = f"{title}: {'validation ' if key == 'validation' else ''}{node}"
                colour = place if place < 3 or len(members) <= COLOURS else None
                charts[name].append(Series(member.title, curve(epochs, key, node), colour))
    for name, series in charts.items():
        yield chart(name, "epoch", series)
