"""Writing a report's file."""

from pathlib import Path

from expctl.core.files import write_file
from expctl.runs.records.stored import StoredRun
from expctl.runs.report.run_page import run_page
from expctl.runs.report.run_set import RunSet
from expctl.runs.report.set_page import set_page


def write_report(path: Path, subject: StoredRun | RunSet) -> None:
    """Write the page of one run, or of a set of runs such as a sweep's trials."""
    page = run_page(subject) if isinstance(subject, StoredRun) else set_page(subject, path.parent)
    write_file(path, page.encode(errors="replace"))
