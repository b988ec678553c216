"""A sweep's report.html, from its folder."""

from contextlib import suppress
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.runs.records.folder import is_live
from expctl.runs.report.set_page import Member, RunSet
from expctl.sweeps.folder import read_sweep, read_trials
from expctl.sweeps.results.ranking import noise_note, rank, ranking_grid
from expctl.sweeps.trials import Trial, own_run


def sweep_report(folder: Path) -> RunSet:
    """The sweep in a folder, as the set of runs that `write_report` takes."""
    sweep = read_sweep(folder)
    trials = read_trials(folder, sweep)
    ranking = rank(trials, sweep.maximize, sweep.seeds)
    seeded = any(len(s.trials) + s.failed + s.unfinished > 1 for s in ranking)
    going = is_live(folder)
    return RunSet(
        title=sweep.name,
        members=[_member(trial, folder, going) for trial in trials],
        objective=sweep.objective,
        maximize=sweep.maximize,
        groups=ranking_grid(ranking, sweep.objective) if seeded else None,
        remarks=[note] if (note := noise_note(ranking)) else [],
    )


def _member(trial: Trial, folder: Path, going: bool) -> Member:
    run = None
    with suppress(ExpctlError):
        run = own_run(folder / str(trial.number), trial.leftover)
    status = "died" if trial.status == "running" and not going else trial.status
    return Member(str(trial.number), status, trial.values, trial.objective, run, trial.error or "")
