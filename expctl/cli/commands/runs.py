"""`expctl runs`: a table of runs, to filter and sort."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from expctl.cli.arguments import RunsArguments
from expctl.cli.stored_runs import Selection, print_grid, runs_under
from expctl.core.errors import Refusal
from expctl.runs.compare.groups import Group, grouped, held_out_scores, repetitions
from expctl.runs.compare.latex import latex
from expctl.runs.compare.listing import (
    FACTS,
    NOTE,
    TAGS,
    Row,
    check_keys,
    common_directions,
    common_scores,
    row_of,
    sorted_rows,
)
from expctl.runs.compare.table import ScoreTable
from expctl.runs.display.summary import Grid, as_csv, figure, moment, setting
from expctl.runs.records.folder import to_json
from expctl.runs.records.stored import StoredRun

SHOWN_SCORES = 2
SHOWN_NOTE = 40


def main(arguments: RunsArguments) -> int:
    selection = Selection.parse(arguments.words)
    conditions, runs = selection.conditions, runs_under(selection.roots)
    rows = [row_of(run) for run in runs]
    shown = [key.strip() for keys in arguments.show for key in keys.split(",") if key.strip()]
    asked = [arguments.sort, *shown, *(condition.key for condition in conditions)]
    check_keys(asked, rows)
    rows = [row for row in rows if all(condition.holds(row) for condition in conditions)]
    if arguments.group or arguments.format in ("markdown", "latex"):
        matching = {row["run"] for row in rows}
        _print_groups([run for run in runs if str(run.folder) in matching], shown, arguments)
        return 0
    rows = sorted_rows(rows, arguments.sort, arguments.reverse)[: arguments.limit]
    listed = {row["run"] for row in rows}
    scores = common_scores([run for run in runs if str(run.folder) in listed])
    notes = [key for key in (TAGS, NOTE) if any(row[key] for row in rows)]
    if arguments.format != "table":
        columns = list(dict.fromkeys([*FACTS, "name", "seed", *asked, *scores, *notes]))
        _print_data(columns, rows, arguments.format)
    elif rows:
        columns = list(dict.fromkeys([*FACTS, *asked, *scores[:SHOWN_SCORES], *notes]))
        cells = [[_cell(key, row.get(key), key in scores) for key in columns] for row in rows]
        print_grid(Grid(columns, cells, text_columns=3))
        if sys.stdout.isatty() and repetitions(grouped(r for r in runs if str(r.folder) in listed)):
            print("Some differ only in seed or fold; --group gives their mean ± deviation.")
    else:
        where = ", ".join(selection.folders or ["outputs"])
        print(f"None of {len(runs)} runs matches." if runs else f"There are no runs in {where}.")
    return 0


def _print_data(columns: Sequence[str], rows: Sequence[Row], format: str) -> None:
    table = [{key: row.get(key) for key in columns} for row in rows]
    if format == "json":
        print(to_json(table, indent=1))
    else:
        print(as_csv(columns, map(dict.values, table)), end="")


def _print_groups(runs: Sequence[StoredRun], shown: Sequence[str], asked: RunsArguments) -> None:
    groups = grouped(runs)
    if not groups:
        raise Refusal.of("runs", "there are no completed runs to put in a table")
    if left_out := len(runs) - sum(len(group.repeats) for group in groups):
        why = "not completed, or made again later with the same seed and fold"
        print(f"expctl: left out {left_out} of {len(runs)} runs: {why}", file=sys.stderr)
    known = {name for group in groups for name in group.spreads}
    scores = [name for name in shown if name in known] or held_out_scores(groups)
    scores += [asked.sort] if asked.sort in known and asked.sort not in scores else []
    rows = [_group_row(group, [key for key in shown if key not in known]) for group in groups]
    rows = sorted_rows(rows, asked.sort, asked.reverse)[: asked.limit]
    groups = [row[""] for row in rows]
    table = ScoreTable.of(groups, scores, common_directions(runs))
    if asked.format == "table":
        print_grid(table.grid())
    elif asked.format in ("markdown", "latex"):
        print(latex(table) if asked.format == "latex" else table.markdown(), end="")
    else:
        figures = [column for name in scores for column in (name, f"{name} deviation")]
        _print_data([*table.keys, "n", *figures], rows, asked.format)


def _group_row(group: Group, more: Sequence[str]) -> Row:
    """A group's keys and mean scores to sort by, and under the empty key the group itself."""
    first = row_of(group.runs[0])
    values = {**group.values, **{key: first.get(key) for key in more}}
    row = {key: value for key, value in first.items() if key not in group.runs[0].scores}
    for name, spread in group.spreads.items():
        row |= {name: spread.mean, f"{name} deviation": spread.deviation}
    values = values or {"name": first["name"]}
    return row | values | {"n": len(group.repeats), "": replace(group, values=values)}


def _cell(key: str, value: Any, is_score: bool) -> str:
    if value is None:
        return ""
    if key == NOTE:
        line = "".join(filter(str.isprintable, " ".join(value.split())))
        return line if len(line) <= SHOWN_NOTE else f"{line[: SHOWN_NOTE - 3]}..."
    if key == "seconds":
        return f"{value:,.1f}"
    return figure(value) if is_score else moment(value) if key == "started" else setting(value)
