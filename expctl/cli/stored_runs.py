"""What the subcommands that work on stored runs share."""

import sys
from collections.abc import Iterable
from pathlib import Path

from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.display.summary import Grid
from expctl.runs.records.stored import StoredRun, open_run, run_folders


def named_run(folder: str | Path) -> StoredRun:
    try:
        return open_run(folder)
    except ExpctlError as error:
        raise Refusal.of("run", str(error)) from error


def runs_under(roots: Iterable[str]) -> list[StoredRun]:
    """Every run in these folders. One that cannot be read is named and left out."""
    folders = [Path(root).expanduser() for root in roots]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise Refusal.of(str(missing[0]), "there is no such folder")
    runs = []
    for folder in dict.fromkeys(run_folders(folders)):
        try:
            runs.append(open_run(folder))
        except ExpctlError as error:
            print(f"expctl: left out: {error}", file=sys.stderr)
    return runs


def print_grid(grid: Grid) -> None:
    """Print a grid: drawn on a terminal; in a pipe, one plain line for each row."""
    if not sys.stdout.isatty():
        print(grid.plain())
        return
    from rich.console import Console

    from expctl.runs.display.terminal import rich_table

    Console(highlight=False).print(rich_table(grid))
