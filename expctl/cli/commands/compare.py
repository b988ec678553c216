"""`expctl compare A B ...`: the keys that differ, the scores side by side, and the models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from expctl.cli.arguments import CompareArguments
from expctl.cli.stored_runs import named_run, print_grid
from expctl.core.errors import Refusal
from expctl.runs.compare.listing import short_names
from expctl.runs.compare.models import circumstances, compare_models
from expctl.runs.display.summary import Grid, duration, setting
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun


def main(arguments: CompareArguments) -> int:
    if len(arguments.runs) < 2:
        raise Refusal.of("compare", "needs two runs or more")
    if all(Path(word).is_file() or word.endswith(MODEL_SUFFIX) for word in arguments.runs):
        first, *others = map(Path, arguments.runs)
        for other in others:
            print(f"{first} and {other}: {compare_models(first, other, arguments.tolerance).text}")
        return 0
    runs = [named_run(word) for word in arguments.runs]
    names = short_names(runs)
    outcomes = [{"status": run.status, "time": duration(run.record.get("seconds"))} for run in runs]
    blocks = [
        _rows([run.keys for run in runs], setting) or [["no key differs", *[""] * len(runs)]],
        _rows([circumstances(run) for run in runs], setting),
        _rows(outcomes, str, differing=False)
        + _rows([run.scores for run in runs], "{:.6g}".format, differing=False),
    ]
    rows = [row for block in blocks if block for row in ([""] * (len(runs) + 1), *block)]
    print_grid(Grid(["", *names], rows[1:], text_columns=len(runs) + 1))
    print()
    for run, name in zip(runs[1:], names[1:], strict=True):
        for line in _models(runs[0], run, arguments.tolerance):
            print(f"{names[0]} and {name}, {line}")
    return 0


def _rows(
    columns: Sequence[Mapping[str, Any]], spell: Callable[[Any], str], differing: bool = True
) -> list[list[str]]:
    return [
        [key, *(spell(column[key]) if key in column else "-" for column in columns)]
        for key in dict.fromkeys(key for column in columns for key in column)
        if not differing or any(column.get(key) != columns[0].get(key) for column in columns)
    ]


def _models(first: StoredRun, second: StoredRun, tolerance: float) -> Iterator[str]:
    """Models are paired by their key, or else each run's last is taken."""
    a, b = (run.models() or run.models("inputs") for run in (first, second))
    if not (a and b):
        yield f"models: {(second if a else first).folder} has none to compare"
        return
    pairs = [(a[key], b[key]) for key in a if key in b] or [([*a.values()][-1], [*b.values()][-1])]
    for old, new in pairs:
        if old.samefile(new) and first.folder.resolve() != second.folder.resolve():
            yield f"{old.name}: both use the one file {old}"
        else:
            yield f"{old.name}: {compare_models(old, new, tolerance).text}"
