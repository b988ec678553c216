"""Cross-validation as a sweep: the axis of its folds, and their joined predictions."""

import csv
import heapq
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from expctl.actions.write.fold import SUFFIX
from expctl.config import tree
from expctl.config.interpolation import resolve
from expctl.config.tree import Config
from expctl.config.validation import validate
from expctl.core.errors import Refusal
from expctl.core.files import replacing
from expctl.data.splits.options import SplitOptions
from expctl.data.writers.base import row_title
from expctl.plan.plan import Plan, known_folders
from expctl.sweeps.folder import OUT_OF_FOLD
from expctl.sweeps.results.findings import Findings
from expctl.sweeps.space import Axis
from expctl.sweeps.sweep import FOLD, Sweep
from expctl.sweeps.trials import Trial, own_run

log = logging.getLogger(__name__)


def with_folds(axes: Sequence[Axis], config: Config, config_dir: Path) -> tuple[Axis, ...]:
    """The axes, and last one for the folds, if the config asks for them and names no single one."""
    others = [axis for axis in axes if axis.key != FOLD]
    if given := [axis for axis in axes if axis.key == FOLD]:
        if given[0].range:
            raise Refusal.of(FOLD, "is not searched; leave it out, and each draw runs every fold")
        return (*others, *given)
    path = ("reader", "split")
    written = tree.at(resolve(config, known_folders(config_dir))[0], path)
    keys = validate(SplitOptions, written, path)[0] if isinstance(written, dict) else None
    if keys and keys.folds and keys.fold is None:
        return (*others, Axis(key=FOLD, choices=tuple(range(keys.folds))))
    return tuple(others)


def with_test(sweep: Sweep, first: Plan) -> Sweep:
    """Folds are there to be scored, so an experiment that only trains gets a `test` command."""
    tests = any(o.command.action_name == "test" and "test" in o.data_sets for o in first.outlines)
    names = list(dict.fromkeys(command.name for command in first.commands))
    if tests or "test" in names or not any(command.trains for command in first.commands):
        return sweep
    drafts = tuple(
        draft.model_copy(update={"config": draft.config | {"command": [*names, "test"]}})
        for draft in sweep.drafts
    )
    return sweep.model_copy(update={"drafts": drafts})


def join_predictions(findings: Findings) -> Path | None:
    """Write the predictions of all folds of the best values, with their first seed, by row.

    There is no file while one of those folds is not completed.
    """
    folder, sweep, trials = findings.folder, findings.sweep, findings.trials
    (path := folder / OUT_OF_FOLD).unlink(missing_ok=True)
    best = findings.ranking[0].trials[0] if findings.ranking else 0
    first = next((trial.number for trial in trials if trial.group == trials[best].group), 0)
    folds = trials[first : first + sweep.folds]
    if len(folds) < sweep.folds or any(trial.status != "completed" for trial in folds):
        return None
    files = [_predictions(folder / str(trial.number), trial) for trial in folds]
    if not (found := [file for file in files if file]) or None in files:
        return None
    with ExitStack() as stack:
        tables = [
            csv.reader(stack.enter_context(f.open(encoding="utf-8", newline=""))) for f in found
        ]
        header, *others = (next(table) for table in tables)
        if any(other != header for other in others):
            log.warning(
                f"the folds' predictions differ in their columns, so they stay in {folder}/*/"
            )
            return None
        rows = [_marked(table, t.values[FOLD]) for table, t in zip(tables, folds, strict=True)]
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*header[:-1], row_title(header, "fold"), header[-1]])
            writer.writerows(heapq.merge(*rows, key=lambda row: int(row[-1])))
    return path


def _predictions(trial_folder: Path, trial: Trial) -> Path | None:
    """The file of predictions from the trial's last `test`."""
    run = own_run(trial_folder, trial.leftover)
    names = [entry["command"] for entry in (run.results if run else ()) if "predictions" in entry]
    return next((p for n in names[-1:] if (p := trial_folder / (n + SUFFIX)).is_file()), None)


def _marked(table: Iterator[list[str]], fold: int) -> Iterator[list[str]]:
    return ([*row[:-1], str(fold), row[-1]] for row in table)
