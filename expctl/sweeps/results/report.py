"""A sweep's report.html."""

from expctl.core.streams import VALIDATION
from expctl.runs.records.folder import is_live
from expctl.runs.report.run_set import Member, RunSet
from expctl.sweeps.results.findings import Findings
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial


def sweep_report(findings: Findings) -> RunSet:
    """A sweep as the set of runs that `write_report` takes."""
    sweep, going = findings.sweep, is_live(findings.folder)
    members = [
        Member(
            str(trial.number),
            "died" if trial.status == "running" and not going else trial.status,
            trial.values,
            trial.objective,
            findings.runs[trial.number],
            trial.error or "",
            trial.confirms,
            _reached(trial, sweep),
        )
        for trial in findings.trials
    ]
    repeated = any(len(group.repeats) > 1 for group in findings.groups)
    is_grouped = sweep.seeds > 1 or repeated or findings.before
    return RunSet(
        title=sweep.name,
        members=members,
        objective=sweep.objective,
        maximize=sweep.maximize,
        groups=findings.groups,
        table=findings.table if is_grouped and findings.groups else None,
        remark=findings.note,
        effects=findings.effects,
        before=findings.before.table if findings.before else None,
    )


def _reached(trial: Trial, sweep: Sweep) -> float | None:
    """Pruning goes by validation, whose scores compare only with an objective of the same data."""
    compares = sweep.objective == f"{VALIDATION}.{sweep.pruned_by}"
    stopped = trial.status in ("pruned", "paused")
    return trial.curve[-1] if compares and stopped and trial.curve else None
