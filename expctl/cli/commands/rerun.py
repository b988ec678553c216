"""`expctl rerun RUN`: repeat a run, and say whether it came out the same."""

from expctl.cli.arguments import RerunArguments
from expctl.cli.launching import launching
from expctl.cli.stored_runs import named_run
from expctl.runs.compare.models import Likeness, changes
from expctl.runs.compare.verdict import findings
from expctl.runs.records.stored import StoredRun, open_run

STATUSES = {Likeness.IDENTICAL: 0, Likeness.CLOSE: 3, Likeness.DIFFERENT: 4}


def main(arguments: RerunArguments) -> int:
    first = named_run(arguments.folder)
    from expctl.launch import launch
    from expctl.replay.rerun import rerun_folder, rerunning

    folder = rerun_folder(first, arguments.overrides)
    with launching(arguments) as notes, rerunning(first, folder, arguments.overrides) as plan:
        launch(plan, notes=notes)
    return _judge(first, open_run(folder), arguments.tolerance)


def _judge(first: StoredRun, second: StoredRun, tolerance: float) -> int:
    found = findings(first, second, tolerance)
    if not found:
        print(f"{first.folder} ({first.status}) has no scores or outputs to compare with.")
        return 1
    likeness = max(finding.likeness for finding in found)
    verdict = ["identical bit for bit", f"equal within {tolerance:g}", "different"][likeness]
    extent = "" if first.status == "completed" else f", as far as it got ({first.status})"
    print(f"\nCompared with {first.folder}{extent}:")
    print(*(f"  {finding.text}" for finding in found), sep="\n")
    changed = changes(first, second)
    print("What changed:" if changed else "Nothing changed in config, data, versions or hardware.")
    for line in changed:
        print(f"  {line}")
    print(f"Verdict: {verdict}")
    return STATUSES[likeness]
