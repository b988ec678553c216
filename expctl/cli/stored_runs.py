"""What the subcommands that work on stored runs share."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.compare.listing import Condition, check_keys, row_of
from expctl.runs.display.summary import Grid
from expctl.runs.records.stored import StoredRun, open_run, run_folders
from expctl.runs.records.trials import is_sweep, sweep_of, trial_statuses

if TYPE_CHECKING:
    from expctl.runs.report.run_set import RunSet


@dataclass(frozen=True)
class Selection:
    """The folders and the conditions that a command line names."""

    folders: list[str]
    conditions: list[Condition]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Selection":
        if "" in words:  # As from a variable that is not set. It would be the current folder.
            raise Refusal.of("folder", "its name is empty")
        parsed = {word: None if Path(word).is_dir() else Condition.parse(word) for word in words}
        folders = [word for word, condition in parsed.items() if not condition]
        return cls(folders, [condition for condition in parsed.values() if condition])

    @property
    def roots(self) -> list[str]:
        return self.folders or [name for name in ["outputs"] if Path(name).is_dir()]

    def among(self, runs: Sequence[StoredRun]) -> list[StoredRun]:
        """The runs that meet every condition."""
        rows = [row_of(run) for run in runs]
        check_keys((condition.key for condition in self.conditions), rows)
        pairs = zip(runs, rows, strict=True)
        return [run for run, row in pairs if all(each.holds(row) for each in self.conditions)]


def named_run(folder: str | Path) -> StoredRun:
    try:
        return open_run(folder)
    except ExpctlError as error:
        raise Refusal.of("run", str(error)) from error


def runs_under(roots: Iterable[str]) -> list[StoredRun]:
    """Every run in these folders. One that cannot be read is named and left out.

    A trial that its sweep has stopped is `paused` or `pruned`, which only the sweep knows.
    """
    folders = [Path(root).expanduser() for root in roots]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise Refusal.of(str(missing[0]), "there is no such folder")
    runs, statuses = [], cache(trial_statuses)
    for folder in dict.fromkeys(run_folders(folders)):
        try:
            run = open_run(folder)
        except ExpctlError as error:
            print(f"expctl: left out: {error}", file=sys.stderr)
            continue
        if run.status == "interrupted" and (sweep := sweep_of(folder)):
            status = statuses(sweep).get(folder.resolve().name, "")
            run = replace(run, status=status) if status in ("paused", "pruned") else run
        runs.append(run)
    return runs


def report_of(folder: Path) -> "StoredRun | RunSet":
    """What the report in the folder of a run or a sweep is of."""
    from expctl.sweeps.folder import read_sweep, read_trials
    from expctl.sweeps.results.findings import Findings
    from expctl.sweeps.results.report import sweep_report

    if not is_sweep(folder):
        return named_run(folder)
    sweep = read_sweep(folder)
    return sweep_report(Findings(folder, sweep, read_trials(folder, sweep)))


def print_grid(grid: Grid) -> None:
    """Print a grid: drawn on a terminal; in a pipe, one plain line for each row."""
    if not sys.stdout.isatty():
        print(grid.plain())
        return
    from rich.console import Console

    from expctl.runs.display.terminal import rich_table

    Console(highlight=False).print(rich_table(grid))
