"""`expctl report RUN ...`: one HTML file for a run, a sweep or any set of them."""

import argparse
from pathlib import Path

from expctl.cli.stored import named_run, runs_under
from expctl.runs.folder import REPORT
from expctl.runs.report.set_page import RunSet
from expctl.runs.report.writing import write_report
from expctl.sweeps.folder import is_sweep
from expctl.sweeps.report import sweep_report


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl report", description="Write an HTML report that works offline."
    )
    parser.add_argument(
        "folders", nargs="+", metavar="FOLDER", help="runs, sweeps, or folders that hold them"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"default: {REPORT} in the folder if one is given, or else in the current one",
    )
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    first, *others = (Path(folder).expanduser() for folder in options.folders)
    path = Path(options.output or (REPORT if others else first / REPORT)).expanduser()
    if not others and is_sweep(first):
        write_report(path, sweep_report(first))
    else:
        runs = runs_under(options.folders) or [named_run(first)]
        write_report(path, runs[0] if len(runs) == 1 else RunSet.of(runs))
    print(path)
    return 0
