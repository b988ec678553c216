"""The model that a word of the command line stands for."""

import shlex
import sys
from pathlib import Path

from expctl.cli.stored_runs import named_run
from expctl.core.errors import Refusal
from expctl.runs.records.trials import is_sweep
from expctl.sweeps.folder import BEST, read_sweep, read_trials
from expctl.sweeps.results.findings import Findings


def named_model(name: str) -> Path:
    """The file itself, or the last model that a run or a sweep's winner wrote."""
    path = Path(name).expanduser()
    if not path.exists():
        raise Refusal.of(name, "there is no such model file or folder of a run")
    if not path.is_dir():
        return path
    if not (models := named_run(_winner(path) if is_sweep(path) else path).models()):
        raise Refusal.of(name, "this run has left no model")
    return next(reversed(models.values()))


def _winner(folder: Path) -> Path:
    """Of folds there is none, since a fold's model has seen only a part of the data."""
    sweep = read_sweep(folder)
    findings = Findings(folder, sweep, read_trials(folder, sweep))
    if sweep.folds:
        experiment = shlex.quote(str(folder / BEST)) if (folder / BEST).exists() else "EXPERIMENT"
        advice = f"or train one without folds: expctl {experiment} reader.split.folds=null"
        message = f"this sweep has a model for each fold; give a trial's folder, {advice}"
        raise Refusal.of(str(folder), message)
    # The best of one experiment's seeds is only the luckiest.
    if not (findings.has_ended and findings.has_winner and findings.ranking[0].values):
        state = "has named no winner" if findings.has_ended else "has not ended"
        advice = f"give a trial's folder, as `expctl runs {shlex.quote(str(folder))}` lists them"
        raise Refusal.of(str(folder), f"this sweep {state}; {advice}")
    trial = folder / str(findings.ranking[0].trials[0])
    print(f"expctl: using the sweep's best trial, {trial}", file=sys.stderr)
    return trial
