"""A sweep's report.html, from its folder."""

from contextlib import suppress
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.runs.folder import is_live
from expctl.runs.report.set_page import Member, RunSet
from expctl.runs.stored import open_run
from expctl.sweeps.folder import read_sweep, read_trials
from expctl.sweeps.ranking import noise_note, rank, ranking_grid
from expctl.sweeps.trials import Trial


def sweep_report(folder: Path) -> RunSet:
    """What `write_report` takes."""
    sweep, trials = read_sweep(folder), read_trials(folder)
    ranking = rank(trials, sweep.options.maximize)
    seeded = any(len(standing.trials) > 1 for standing in ranking)
    going = is_live(folder)
    return RunSet(
        title=sweep.name,
        members=[_member(trial, folder, going) for trial in trials],
        objective=sweep.objective,
        maximize=sweep.options.maximize,
        groups=ranking_grid(ranking, sweep.objective) if seeded else None,
        remarks=[note] if (note := noise_note(ranking)) else [],
    )


def _member(trial: Trial, folder: Path, going: bool) -> Member:
    run = None
    with suppress(ExpctlError):
        run = open_run(folder / str(trial.number))
    status = "died" if trial.status == "running" and not going else trial.status
    return Member(str(trial.number), status, trial.values, trial.objective, run, trial.error or "")
