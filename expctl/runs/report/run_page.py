"""The report of one run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from expctl.graph.graph import Graph
from expctl.runs.compare.listing import common_scores
from expctl.runs.display.summary import (
    Grid,
    duration,
    figure,
    moment,
    profile_grid,
    results_grid,
    span,
)
from expctl.runs.monitor import Result
from expctl.runs.records.folder import CONFIG
from expctl.runs.records.provenance import platform_lines
from expctl.runs.records.results import scored_rows, titles
from expctl.runs.records.stored import StoredRun
from expctl.runs.report.charts import Point, Series, chart, drawable
from expctl.runs.report.confusion import confusion
from expctl.runs.report.markup import Content, Html, document, facts, folded, section, table, tag
from expctl.runs.report.network import network
from expctl.runs.report.notes import notes_of
from expctl.runs.report.pictures import pictures
from expctl.runs.report.predictions import predictions, worst_records
from expctl.runs.report.samples import samples
from expctl.runs.report.spans import span_charts
from expctl.runs.report.split import split

MOST_TILES = 4
LONGEST_LARGE = 20
"""A tile's value is set smaller if it has more characters."""


class Tile(NamedTuple):
    name: str
    value: str
    note: str = ""


def run_page(run: StoredRun) -> str:
    results = run.results
    when = f"Started {moment(run.provenance['started'])}"
    if "seconds" in run.record:
        when += f", ran for {duration(run.record['seconds'])}"
    return document(
        f"{run.name}: {run.folder.resolve().name}",
        tag("h1", run.name, status_badge(run.status)),
        tag("p.note", when),
        notes_of(run.notes),
        tag("p.error", run.record["error"]) if "error" in run.record else None,
        tiles(_headlines(run)),
        section("Results", table(results_grid(results)) if results else None),
        section("Learning curves", gallery(_curves(results))),
        section("Within epochs", gallery(span_charts(run))),
        section("Time", table(profile_grid(run.record["profile"])))
        if "profile" in run.record
        else None,
        details(run),
    )


def _headlines(run: StoredRun) -> Iterator[Tile]:
    entries = {entry["command"]: entry for entry in run.results}
    for name in common_scores([run])[:MOST_TILES]:
        command, _, node = name.partition(".")
        entry = entries.get(command, {})
        ends, baseline = (entry.get(key, {}).get(node) for key in ("intervals", "baseline"))
        notes = [f"95%: {span(*ends)}"] if ends else []
        notes += [] if baseline is None else [f"baseline: {figure(baseline)}"]
        yield Tile(name, figure(run.scores[name]), "\n".join(notes))


def details(run: StoredRun, suffix: str = "") -> Content:
    """The sections that a set of runs shows too, for its first."""
    results = run.results
    entries = [
        (f"{title}{suffix}", entry, run.details.get(place, {}))
        for place, (title, entry) in enumerate(zip(titles(results), results, strict=True))
    ]
    config = run.folder / CONFIG
    text = config.read_text("utf-8-sig", errors="replace") if config.is_file() else ""
    return (
        [section(f"Pictures: {title}", pictures(found)) for title, _, found in entries],
        [_test(*each) for each in entries],
        section(f"Network{suffix}", _networks(run.graphs)),
        section(f"Config{suffix}", tag("pre", text) if text else None),
        section(f"Provenance{suffix}", _provenance(run.provenance)),
    )


def _test(title: str, entry: Result, found: Mapping[str, Any]) -> Content:
    matrix = entry.get("confusion")
    return (
        section(f"Predictions: {title}", predictions(found)),
        section(f"Samples: {title}", samples(found)),
        section(f"Confusion matrix: {title}", matrix and confusion(matrix)),
        section(f"Worst records: {title}", worst_records(found)),
        section(f"Split: {title}", split(entry["split"]) if entry.get("split") else None),
    )


def status_badge(status: str) -> Html:
    return tag("span.status", status, data_status=status)


def tiles(shown: Iterable[Tile]) -> Html:
    def tile(name: str, value: str, note: str) -> Html:
        large = tag("b" if len(value) <= LONGEST_LARGE else "code", value)
        return tag("div", tag("span", name), large, tag("small", note) if note else None)

    return tag("div.tiles", (tile(*each) for each in shown))


def gallery(charts: Iterable[Content]) -> Html | None:
    drawn = [one for one in charts if one]
    return tag("div.charts", drawn) if drawn else None


def curve(rows: Sequence[Result], key: str, node: str) -> list[Point]:
    """A node's `metrics` or `validation` by epoch."""
    return [(r["epoch"], r[key][node]) for r in rows if drawable((r.get(key) or {}).get(node))]


def _curves(results: Sequence[Result]) -> Iterator[Html]:
    by_epoch = [
        (title, entry, rows)
        for title, entry in zip(titles(results), results, strict=True)
        if (rows := scored_rows(entry)) and all(row.get("epoch") is not None for row in rows)
    ]
    for title, entry, rows in by_epoch:
        for node in {**rows[0].get("metrics", {}), **(rows[0].get("validation") or {})}:
            own = "training" if "epochs" in entry else entry["action"]
            series = [
                Series(own, curve(rows, "metrics", node), 0 if "epochs" in entry else 2),
                Series("validation", curve(rows, "validation", node), 1),
            ]
            yield chart(f"{title}: {node}" if len(by_epoch) > 1 else node, "epoch", series)


def _networks(graphs: dict[Path, Graph]) -> Iterator[Content]:
    for index, (path, graph) in enumerate(graphs.items()):
        yield folded(f"The network of {path.name}", network(graph)) if index else network(graph)


def _provenance(facts_of: dict[str, Any]) -> Iterator[Content]:
    git = facts_of.get("git") or {}
    software, *hardware = platform_lines(facts_of)
    resumes = ", ".join(moment(resume["started"]) for resume in facts_of.get("resumes", ()))
    yield facts(
        [
            ("Command line", tag("code", facts_of.get("command_line"))),
            ("Working folder", tag("code", facts_of["working_dir"])),
            ("Seed", str(facts_of.get("seed"))),
            ("Resumed", resumes),
            ("Software", software),
            ("Plugins", ", ".join(facts_of.get("plugins", ()))),
            ("Hardware", [tag("div", line) for line in hardware]),
            ("Git commit", tag("code", git["commit"]) if git else None),
            ("Changed during the run", ", ".join(facts_of.get("changed_inputs", ()))),
        ]
    )
    files = [
        [role, key, file["path"], tag("code", file["sha256"][:16], title=file["sha256"])]
        for role, part in (("read", "inputs"), ("written", "outputs"))
        for key, file in facts_of.get(part, {}).items()
        if file["sha256"]
    ]
    if files:
        yield table(Grid(["", "key", "file", "SHA-256"], files, text_columns=4))
    if changed := git.get("changed"):
        rows = [
            [name, tag("code", sha[:16], title=sha) if sha else "removed"]
            for name, sha in changed.items()
        ]
        yield folded("Uncommitted changes", table(Grid(["file", "SHA-256"], rows, text_columns=2)))
