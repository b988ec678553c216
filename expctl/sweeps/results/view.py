"""What a sweep shows: a live table on a terminal, a line for each trial in a pipe."""

import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from expctl.core.streams import VALIDATION
from expctl.core.wording import counted
from expctl.runs.compare.effects import sentence
from expctl.runs.compare.table import ScoreTable
from expctl.runs.display.log import write_line
from expctl.runs.display.summary import Grid, duration, figure, setting
from expctl.sweeps.folder import BEST, LATEX, MARKDOWN, TABLE
from expctl.sweeps.results.findings import Findings
from expctl.sweeps.results.summary import shown_keys
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial
from expctl.sweeps.turns.ladder import worth_pausing
from expctl.sweeps.workers.base import Progress

_RANKED_ROWS = 20
_FAILURES_SHOWN = 10


def heading(sweep: Sweep) -> str:
    kind = f"{sweep.options.method} search" if sweep.is_search else "sweep"
    goal = "highest" if sweep.maximize else "lowest"
    ranked = f", for the {goal} {sweep.objective}" if sweep.objective else ""
    trials = counted(sweep.size, "trial")
    trials += " with halving" * sweep.halves
    seeds = sweep.options.confirm
    again = f"; then the leaders with {counted(seeds, 'new seed')}" * bool(seeds)
    return f"{sweep.name}: a {kind} of {trials}, {sweep.workers} at a time{ranked}{again}"


def outline(sweep: Sweep) -> str:
    """The sweep's heading, and the values that each swept key will have."""
    lines = [heading(sweep)]
    for axis in sweep.axes:
        if bounds := axis.range:
            values = f"from {bounds.low} to {bounds.high}{', logarithmic' * bounds.log}"
        else:
            values = textwrap.shorten(
                ", ".join(map(setting, axis.choices)), 200, placeholder=" ..."
            )
        lines.append(f"  {axis.key}: {values}")
    return "\n".join(lines)


def _values(trial: Trial) -> str:
    return " ".join(f"{key}={setting(value)}" for key, value in trial.values.items())


def _tally(trials: Sequence[Trial], size: int) -> str:
    counts = Counter[str](trial.status for trial in trials) + Counter(waiting=size - len(trials))
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


class SweepView:
    """Shows the trials as they begin and end, and the ranking at last."""

    def __init__(self, sweep: Sweep, trials: Sequence[Trial]) -> None:
        """`trials` is the list that the sweep keeps up to date."""
        self._sweep = sweep
        self._size = sweep.size
        self._trials = trials
        self._progress: dict[int, str] = {}
        self._is_live = sys.stderr.isatty()

    @contextmanager
    def showing(self) -> Iterator[None]:
        write_line(sys.stderr, heading(self._sweep))
        if not self._is_live:
            yield
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.text import Text

        from expctl.runs.display.terminal import rich_table

        console = Console(stderr=True, highlight=False)

        def draw() -> Group:
            tally = Text(_tally(self._trials, self._size), "dim")
            return Group(rich_table(self.live_grid(console.height - 6)), tally)

        with Live(console=console, get_renderable=draw, refresh_per_second=4, transient=True):
            yield

    def began(self, trial: Trial) -> None:
        self._progress[trial.number] = "starting"

    def stepped(self, number: int, progress: Progress) -> None:
        latest = "".join(f"  {node} {figure(value)}" for node, value in progress.metrics.items())
        self._progress[number] = f"epoch {progress.epoch}/{progress.epochs}{latest}"

    def ended(self, trial: Trial) -> None:
        del self._progress[trial.number]
        if not self._is_live:
            name, value = self._sweep.objective, trial.objective
            if trial.status == "paused" and trial.rungs:
                name, value = f"{VALIDATION}.{self._sweep.pruned_by}", trial.rungs[-1]
            score = "" if value is None else f"{name} {figure(value)}"
            parts = (f"trial {trial.number} {trial.status}", _values(trial), score, trial.error)
            write_line(sys.stderr, "  ".join(filter(None, parts)))

    def live_grid(self, height: int) -> Grid:
        """The trials that are running, then the best so far."""
        sign = -1 if self._sweep.maximize else 1
        shown = sorted(
            self._trials,
            key=lambda t: (t.status != "running", t.objective is None, sign * (t.objective or 0)),
        )
        keys = shown_keys(self._sweep, self._trials)
        rows = [
            [
                *(str(trial.number), trial.status),
                *(setting(trial.values[key]) if key in trial.values else "" for key in keys),
                self._progress.get(trial.number) or duration(trial.seconds),
                figure(trial.objective),
            ]
            for trial in shown[: max(height, 3)]
        ]
        return Grid(
            ["trial", "status", *keys, "", self._sweep.objective or ""], rows, len(keys) + 3
        )

    def conclude(self, findings: Findings) -> None:
        ranking, folder = findings.ranking, findings.folder
        lines = ["", *_results(findings)] if findings.groups else []
        if before := findings.before:
            lines = ["", *_results(before, noted=False), "", "The leaders again:", *lines]
        for said in filter(None, [sentence(findings.effects), _idle_halving(findings)]):
            lines += ["", textwrap.fill(said, 100)]
        failed = [trial for trial in self._trials if trial.status == "failed"]
        lines += ["", "Failed:"] if failed else []
        lines += [f"  trial {t.number}  {_values(t)}: {t.error}" for t in failed[:_FAILURES_SHOWN]]
        lines += ["", f"{_tally(self._trials, self._size)}: {folder}"]
        if findings.groups:
            lines.append(f"The table is in {folder / LATEX} and {MARKDOWN}")
        # The best of one experiment's seeds or folds is only the luckiest.
        if findings.has_winner and ranking[0].values:
            again = f"expctl {shlex.quote(str(folder / BEST))}"
            if self._sweep.folds:
                lines.append(f"Train one model of the best with: {again} reader.split.folds=null")
            else:
                lines.append(f"The best trial's files are in {folder / str(ranking[0].trials[0])}")
                lines.append(f"Run the best again with: {again}")
        write_line(sys.stdout, "\n".join(lines))


def _idle_halving(findings: Findings) -> str | None:
    """Trials whose length is in updates may turn out to end before the first rung."""
    lengths = [len(t.curve) for t in findings.explored if t.status == "completed"]
    first = findings.sweep.prune_after
    if not (findings.sweep.halves and lengths) or worth_pausing(first, max(lengths)):
        return None
    return (
        f"Halving saved nothing, since every trial ended by epoch {max(lengths)}. "
        "Lower sweep.prune_after, or make epochs shorter with sgd.validate_every."
    )


def _results(findings: Findings, *, noted: bool = True) -> list[str]:
    """The ranking and what to make of it, or every score if there is only one experiment."""
    groups, ranking = findings.groups, findings.ranking
    if len(groups) == 1 and not groups[0].values:
        table = ScoreTable.of(groups, list(groups[0].spreads), {})
        header = ["score", f"mean ± deviation, n = {table.counts[0]}", "baseline"]
        rows = [[c.name, str(c.figures[0]), str(c.baseline or "")] for c in table.columns]
        width = 3 if any(column.baseline for column in table.columns) else 2
        return [Grid(header[:width], [row[:width] for row in rows], width).plain()]
    grid = findings.table.grid()
    shown, last = grid.rows[: min(len(groups), _RANKED_ROWS)], grid.rows[len(groups) :]
    grid = replace(grid, rows=[*shown, *last])
    if ranking:
        rows = [[str(n + 1), *row, ranking[n].folders] for n, row in enumerate(shown)]
        rows += [["", *row, ""] for row in last]
        grid = Grid(["rank", *grid.header, "folders"], rows, grid.text_columns + 1)
    lines = [grid.plain()]
    if len(groups) > _RANKED_ROWS:
        lines.append(f"and {len(groups) - _RANKED_ROWS} more, in {TABLE}")
    return lines + (["", textwrap.fill(findings.note, 100)] if noted and findings.note else [])
