"""`expctl runs`: a table of runs, to filter and sort."""

from pathlib import Path
from typing import Any

from expctl.cli.arguments import RunsArguments
from expctl.cli.stored_runs import print_grid, runs_under
from expctl.runs.compare.listing import (
    FACTS,
    Condition,
    check_keys,
    common_scores,
    row_of,
    sorted_rows,
)
from expctl.runs.display.summary import Grid, as_csv, figure, moment, setting
from expctl.runs.records.folder import to_json

SHOWN_SCORES = 2


def main(arguments: RunsArguments) -> int:
    parsed = {
        word: None if Path(word).is_dir() else Condition.parse(word) for word in arguments.words
    }
    conditions = [condition for condition in parsed.values() if condition]
    roots = [word for word, condition in parsed.items() if not condition]
    runs = runs_under(roots or [name for name in ["outputs"] if Path(name).is_dir()])
    rows = [row_of(run) for run in runs]
    shown = [key.strip() for keys in arguments.show for key in keys.split(",") if key.strip()]
    asked = [arguments.sort, *shown, *(condition.key for condition in conditions)]
    check_keys(asked, rows)
    rows = [row for row in rows if all(condition.holds(row) for condition in conditions)]
    rows = sorted_rows(rows, arguments.sort, arguments.reverse)[: arguments.limit]
    listed = {row["run"] for row in rows}
    scores = common_scores([run for run in runs if str(run.folder) in listed])
    if arguments.format != "table":
        columns = list(dict.fromkeys([*FACTS, "name", "seed", *asked, *scores]))
        table = [{key: row.get(key) for key in columns} for row in rows]
        if arguments.format == "json":
            print(to_json(table, indent=1))
        else:
            print(as_csv(columns, map(dict.values, table)), end="")
    elif rows:
        columns = list(dict.fromkeys([*FACTS, *asked, *scores[:SHOWN_SCORES]]))
        cells = [[_cell(key, row.get(key), key in scores) for key in columns] for row in rows]
        print_grid(Grid(columns, cells, text_columns=3))
    else:
        where = ", ".join(roots or ["outputs"])
        print(f"None of {len(runs)} runs matches." if runs else f"There are no runs in {where}.")
    return 0


def _cell(key: str, value: Any, is_score: bool) -> str:
    if value is None:
        return ""
    if key == "seconds":
        return f"{value:,.1f}"
    return figure(value) if is_score else moment(value) if key == "started" else setting(value)
