"""Running a sweep in its folder, from its first trial or from where it stopped."""

import itertools
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from expctl.config.compose import Composer
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.signals import Interrupted
from expctl.parallel.launcher import launched_as
from expctl.runs.display import markers
from expctl.runs.display.log import write_line
from expctl.runs.records.folder import REPORT, locked
from expctl.runs.records.notes import Notes, change_notes
from expctl.runs.report.writing import write_report
from expctl.runs.tracking.live import tracked
from expctl.sweeps.folder import begin_sweep, read_trials
from expctl.sweeps.folds import join_predictions
from expctl.sweeps.prepare import prepare
from expctl.sweeps.results.findings import Findings
from expctl.sweeps.results.report import sweep_report
from expctl.sweeps.results.summary import write_summary
from expctl.sweeps.results.view import SweepView
from expctl.sweeps.schedule import TrialDispatcher, TrialQueue
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.workers.base import Worker
from expctl.sweeps.workers.launcher import LauncherWorker
from expctl.sweeps.workers.local import LocalWorker
from expctl.sweeps.workers.placement import visible_gpus


def start_sweep(composer: Composer, arguments: Sequence[str], notes: Notes | None = None) -> None:
    """Check the trials, then run them. Raises `ExpctlError` unless all finish."""
    sweep, first, folder = prepare(composer, arguments)
    workers = make_workers(sweep, folder)
    with locked(folder):
        sweep = begin_sweep(folder, sweep, afresh=not first.settings.make_mode)
        change_notes(folder, notes or Notes())
        run_trials(sweep, folder, workers)


def make_workers(sweep: Sweep, folder: Path) -> list[Worker]:
    if (place := launched_as()) and place[1] > 1:
        advice = f"ranks={place[1]} gives each trial that many"
        raise Refusal.of("ranks", f"start a sweep without a launcher; {advice}")
    if sweep.launcher:
        return [LauncherWorker(sweep.launcher, sweep.name, folder)] * sweep.workers
    gpus = itertools.cycle(visible_gpus() or [None])
    return [LocalWorker(next(gpus)) for _ in range(sweep.workers)]


def run_trials(sweep: Sweep, folder: Path, workers: Sequence[Worker]) -> None:
    """Run the trials that have not finished. The caller holds the folder's lock."""
    with tracked(folder):
        _run_trials(sweep, folder, workers)


def _run_trials(sweep: Sweep, folder: Path, workers: Sequence[Worker]) -> None:
    queue = TrialQueue(sweep, folder, read_trials(folder, sweep))
    if done_file := sweep.done_file(folder):
        markers.remove_done_file(done_file)
    trials, view = queue.trials, SweepView(sweep, queue.trials)
    write_summary(Findings(folder, sweep, trials), "running")
    try:
        with ExitStack() as stack, view.showing():
            for worker in workers:
                stack.callback(worker.close)
            TrialDispatcher(queue, workers, view, sweep.options.fail_fast).run()
    except Interrupted:
        _conclude(Findings(folder, sweep, trials), "interrupted", view)
        write_line(sys.stdout, f"Continue with: expctl resume {folder}")
        raise
    findings = Findings(folder, sweep, trials)
    unfinished, due = findings.unfinished
    _conclude(findings, "failed" if unfinished else "completed", view)
    if unfinished:
        count = f"{unfinished:,} of {due:,} trials did not finish"
        raise ExpctlError(f"{count}; try them again with: expctl resume {folder}")
    if done_file:
        markers.write_done_file(done_file)


def _conclude(findings: Findings, status: str, view: SweepView) -> None:
    write_summary(findings, status)
    write_report(findings.folder / REPORT, sweep_report(findings))
    view.conclude(findings)
    if findings.sweep.folds and (path := join_predictions(findings)):
        whose = "" if findings.sweep.only_folds else " of the best"
        write_line(sys.stdout, f"The out-of-fold predictions{whose} are in {path}")
