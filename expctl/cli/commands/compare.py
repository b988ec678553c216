"""`expctl compare A B ...`: the keys that differ, the scores side by side, and the models."""

import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from expctl.cli.arguments import CompareArguments
from expctl.cli.stored_runs import named_run, print_grid, runs_under
from expctl.core.errors import Refusal
from expctl.evaluation.comparison import compare
from expctl.runs.compare.groups import Group, Repeat, grouped, repetition
from expctl.runs.compare.listing import common_directions
from expctl.runs.compare.models import circumstances, compare_models
from expctl.runs.compare.table import ScoreTable
from expctl.runs.display.summary import Grid, duration, setting
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun
from expctl.runs.records.trials import is_sweep


def main(arguments: CompareArguments) -> int:
    words = arguments.runs
    if words[1:] and all(Path(word).is_file() or word.endswith(MODEL_SUFFIX) for word in words):
        first, *others = map(Path, words)
        for other in others:
            print(f"{first} and {other}: {compare_models(first, other, arguments.tolerance).text}")
        return 0
    sides = [side for word in words for side in _sides(word)]
    if len(sides) < 2:
        raise Refusal.of("compare", "needs two runs or more")
    common = os.path.commonpath([folder.parent for folder, _ in sides])
    names = [str(folder.relative_to(common)) for folder, _ in sides]
    groups = [group for _, group in sides]
    print_grid(_side_by_side(names, groups))
    for name, group in zip(names[1:], groups[1:], strict=True):
        for line in _judged((names[0], name), groups[0], group):
            print(line)
    print()
    for name, group in zip(names[1:], groups[1:], strict=True):
        if len(groups[0].runs) == len(group.runs) == 1:
            for line in _models(groups[0].runs[0], group.runs[0], arguments.tolerance):
                print(f"{names[0]} and {name}, {line}")
    return 0


def _sides(word: str) -> list[tuple[Path, Group]]:
    """A run, or each of a sweep's experiments with its seeds and folds, with a path to call it."""
    folder = Path(word).expanduser().resolve()
    if not is_sweep(folder):
        run = named_run(word)
        return [(folder, Group({}, [Repeat(run.keys, run.scores, run)]))]
    sides = []
    groups = grouped(runs_under([word]))
    for group in groups:
        sides.append((folder / _trials(group) if len(groups) > 1 else folder, group))
    if not sides:
        raise Refusal.of(word, "this sweep has no completed trial")
    return sides


def _trials(group: Group) -> str:
    """The names of a group's folders, as `0-4` or `0,2,4`."""
    names = sorted((run.folder.name for run in group.runs), key=lambda name: (len(name), name))
    first = int(names[0]) if names[0].isdecimal() else 0
    is_range = len(names) > 2 and names == [str(first + n) for n in range(len(names))]
    return f"{names[0]}-{names[-1]}" if is_range else ",".join(names)


def _side_by_side(names: Sequence[str], groups: Sequence[Group]) -> Grid:
    runs = [group.runs[0] for group in groups]
    keys = [
        {key: _over(group, key) if repetition(key) else value for key, value in run.keys.items()}
        for group, run in zip(groups, runs, strict=True)
    ]
    blocks = [
        _rows(keys, setting) or [["no key differs", *[""] * len(runs)]],
        _rows([circumstances(run) for run in runs], setting),
        _rows([_outcome(group) for group in groups], str, differing=False),
    ]
    rows = [row for block in blocks if block for row in ([""] * (len(runs) + 1), *block)]
    return Grid(["", *names], rows[1:], text_columns=len(runs) + 1)


def _over(group: Group, key: str) -> str:
    values = {setting(repeat.keys.get(key)) for repeat in group.repeats}
    return ",".join(sorted(values, key=lambda text: (len(text), text)))


def _outcome(group: Group) -> dict[str, str]:
    run, *others = group.runs
    if others:
        columns = ScoreTable.of([group], list(group.spreads), {}).columns
        return {"runs": str(len(group.runs)), **{c.name: str(c.figures[0]) for c in columns}}
    scores = {name: f"{value:.6g}" for name, value in run.scores.items()}
    return {"status": run.status, "time": duration(run.record.get("seconds")), **scores}


def _judged(names: tuple[str, str], first: Group, second: Group) -> Iterator[str]:
    """For each test that both made: the second's scores minus the first's, and what that means."""
    directions = common_directions([first.runs[0], second.runs[0]])
    for command in dict.fromkeys(e["command"] for e in first.runs[0].results if "metrics" in e):
        scores = [n for n in first.spreads if n.startswith(f"{command}.") and n in second.spreads]
        if not scores:
            continue
        yield ""
        sides = zip(names, (first, second), strict=True)
        if bare := [n for n, group in sides if not all(r.details_of(command) for r in group.runs)]:
            yield f"{bare[0]} has no stored resamples of {command}, so no difference is judged."
            continue
        found = {score: gap for score in scores if (gap := compare(second, first, score))}
        if not found:
            yield f"{names[0]} and {names[1]} were scored on different records in {command}."
            yield "Their scores cannot be paired, and a difference may be the data's."
            continue
        rows = [
            [
                score,
                str(gap.figure),
                gap.verdict(directions.get(score)) + _caveat(first, second, score),
            ]
            for score, gap in found.items()
        ]
        header = [f"{names[1]} minus {names[0]}", "difference [interval]", f"{names[1]} is"]
        yield Grid(header, rows, text_columns=3).plain()
        yield textwrap.fill(max(found.values(), key=lambda gap: gap.resampled).basis, 100)


def _caveat(first: Group, second: Group, score: str) -> str:
    key = f"network.nodes.{score.partition('.')[2]}"
    a, b = (group.runs[0].keys.get(key) for group in (first, second))
    return " (but the node is defined otherwise)" if a and b and a != b else ""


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
