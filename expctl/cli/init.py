"""`expctl init`: write a starter experiment, or one that trains on a table as it stands."""

import argparse
import os
import shlex
from pathlib import Path

from expctl.cli.starter import literal, purpose, starter
from expctl.cli.survey import Survey, survey
from expctl.config.bundled import BUNDLED_DATA
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl init",
        description="Write a commented experiment: for a CSV file, or else for the bundled digits.",
    )
    add = parser.add_argument
    add("table", nargs="?", metavar="TABLE.csv", help="a table with a header row")
    add("column", nargs="?", help=argparse.SUPPRESS)
    add("-l", "--label", metavar="COLUMN", help="the column to predict (default: the last)")
    add("--task", choices=("classification", "regression"), help="default: by the label's values")
    add("-o", "--output", metavar="FILE", help="default: TABLE.yaml, or experiment.yaml")
    add("--force", action="store_true", help="replace the file if it exists")
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    if (options.table or "").endswith((".yaml", ".yml")) and not options.output:
        options.table, options.output = None, options.table
    table = Path(options.table).expanduser() if options.table else None
    name = Path(table.name.removesuffix(".gz")) if table else Path("experiment.csv")
    output = Path(options.output or f"{name.stem}.yaml").expanduser()
    found = _surveyed(table or BUNDLED_DATA / "digits.csv", options)
    if output.suffix not in (".yaml", ".yml"):
        raise Refusal.of(str(output), "an experiment file's name ends in .yaml")
    if output.exists() and not options.force:
        raise Refusal.of(str(output), "exists; choose another with -o, or add --force")
    data = _from_config_dir(table, output) if table else "${bundled_data}/digits.csv"
    typed = shlex.quote(str(output))
    write_file(output, starter(typed, found, data, is_csv=name.suffix.lower() in (".csv", ".tsv")))
    print(f"Wrote {output}. {purpose(found)}")
    for column, why in found.left_out.items() if table else ():
        print(f"  {column} is left out: {why}.")
    if lines := found.faulty_lines:
        print(f"  Rows skipped for no label or a fault: {len(lines)}, first on line {lines[0]}.")
    print(f"Run it with: expctl {typed}")
    return 0


def _surveyed(table: Path, options: argparse.Namespace) -> Survey:
    if table.is_dir() or table.suffix.lower() in (".conll", ".conllu", ".ctf", ".npz"):
        message = (
            "init reads only CSV; for pictures, text and the rest see docs/first-experiment.md"
        )
        raise Refusal.of(str(table), message)
    if not table.is_file():
        raise Refusal.of(str(table), "there is no such file")
    if table.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise Refusal.of(str(table), "init reads only CSV; save the table as CSV (UTF-8)")
    try:
        return survey(str(table), options.label or options.column, options.task)
    except ExpctlError as error:
        raise Refusal.of("init", str(error)) from error


def _from_config_dir(table: Path, output: Path) -> str:
    """Relative to the experiment if the two are near, so that they can move together."""
    relative = os.path.relpath(table.resolve(), output.resolve().parent)
    if relative.startswith("../../"):
        return literal(str(table.resolve()))
    return f"${{config_dir}}/{literal(relative)}"
