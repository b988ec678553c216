"""`expctl init`: write an experiment that trains on a table, pictures or sentences as they are."""

import argparse
import shlex
from pathlib import Path

from expctl.cli.starter import Starter
from expctl.config.bundled import BUNDLED_DATA
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file

_TAGGED = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_OTHER_FORMATS = (".ctf", ".cbf", ".npz", ".parquet", ".pq", ".scp")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="expctl init",
        description="Write a commented experiment: for your data, or else for the bundled digits.",
    )
    add = parser.add_argument
    add(
        "data",
        nargs="?",
        metavar="DATA",
        help="a CSV file with a header row, a folder of pictures with a subfolder for each class, "
        "or a .conll file with a word and its tag on each line",
    )
    add("column", nargs="?", help=argparse.SUPPRESS)
    add("-l", "--label", metavar="COLUMN", help="the column to predict (default: the last)")
    add(
        "--task",
        choices=("classification", "regression", "tagging"),
        help="default: by the file's name and the label's values",
    )
    add("-o", "--output", metavar="FILE", help="default: DATA.yaml, or experiment.yaml")
    add("--force", action="store_true", help="replace the file if it exists")
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    if (options.data or "").endswith((".yaml", ".yml")) and not options.output:
        options.data, options.output = None, options.data
    data = Path(options.data).expanduser() if options.data else BUNDLED_DATA / "digits.csv"
    name = data.resolve().name if data.is_dir() else Path(data.name.removesuffix(".gz")).stem
    output = Path(options.output or f"{name if options.data else 'experiment'}.yaml").expanduser()
    if not data.exists():
        raise Refusal.of(str(data), "there is no such file or folder")
    if output.suffix not in (".yaml", ".yml"):
        raise Refusal.of(str(output), "an experiment file's name ends in .yaml")
    if output.exists() and not options.force:
        raise Refusal.of(str(output), "exists; choose another with -o, or add --force")
    try:
        starter = _starter(data, output, options.label or options.column, options.task)
    except ExpctlError as error:
        raise Refusal.of("init", str(error)) from error
    typed = shlex.quote(str(output))
    write_file(output, starter.text(typed))
    print(f"Wrote {output}. {starter.purpose}")
    for note in starter.notes if options.data else ():
        print(f"  {note}")
    print(f"Run it with: expctl {typed}")
    return 0


def _starter(data: Path, output: Path, label: str | None, task: str | None) -> Starter:
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if data.is_dir() or suffix == ".map":
        from expctl.cli.starter_pictures import for_pictures

        if label or task not in (None, "classification"):
            raise ExpctlError("pictures are classified by their subfolders; give no label or task")
        return for_pictures(data, output)
    if suffix in _SPREADSHEETS:
        raise ExpctlError(f"{data} is not CSV; save the table as CSV (UTF-8)")
    if suffix in _OTHER_FORMATS:
        raise ExpctlError(
            f"it does not read {suffix} files; run `expctl init` alone, and change that "
            "experiment's reader as `expctl --help reader` says"
        )
    if task == "tagging" or (suffix in _TAGGED and task is None):
        from expctl.cli.starter_sentences import for_sentences

        return for_sentences(data, output, label)
    from expctl.cli.starter_table import for_table

    try:
        return for_table(data, output, label, task)
    except ExpctlError as error:
        if suffix == ".csv" or label or task:
            raise
        raise ExpctlError(f"{error}. If it holds tagged sentences, add --task tagging") from error
