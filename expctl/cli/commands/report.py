"""`expctl report RUN ...`: one HTML file for a run, a sweep or any set of them."""

from pathlib import Path

from expctl.cli.arguments import ReportArguments
from expctl.cli.stored_runs import named_run, report_of, runs_under
from expctl.core.errors import Refusal
from expctl.runs.records.folder import REPORT
from expctl.runs.records.trials import is_sweep
from expctl.runs.report.run_set import RunSet
from expctl.runs.report.writing import write_report


def main(arguments: ReportArguments) -> int:
    first, *others = (Path(folder).expanduser() for folder in arguments.folders)
    path = Path(arguments.output or (REPORT if others else first / REPORT)).expanduser()
    _refuse_other_file(path, is_named=arguments.output is not None)
    if not others and is_sweep(first):
        write_report(path, report_of(first))
    else:
        runs = runs_under(arguments.folders) or [named_run(first)]
        write_report(path, runs[0] if len(runs) == 1 else RunSet.of(runs))
    print(path)
    return 0


def _refuse_other_file(path: Path, *, is_named: bool) -> None:
    """A report replaces only another report, or a web page that `-o` names."""
    if not path.is_file() or (is_named and path.resolve().suffix.lower() in (".html", ".htm")):
        return
    with path.open("rb") as file:
        start = file.read(1024)
    if start and not (start.startswith(b"<!doctype html>") and b"default-src 'none'" in start):
        message = "is not a report, and this would overwrite it; name another file with -o"
        raise Refusal.of(str(path), message)
