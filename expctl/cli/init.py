"""`expctl init`: write an experiment that trains on a table, pictures or sentences as they are."""

import argparse
import shlex
from pathlib import Path

from expctl.cli.starter import FEWEST_RECORDS, Starter
from expctl.config.bundled import BUNDLED_DATA
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file

_TAGGED = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_OTHER_FORMATS = (".ctf", ".cbf", ".npz", ".parquet", ".pq", ".scp")
_KEYS = (
    "encoding",
    "separator",
    "decimal",
    "header",
    "quotes",
    "missing_values",
    "keep_totals",
    "format",
)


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
        help="a table as CSV or text, a folder of pictures with a subfolder for each class, "
        "or a .conll file with a word and its tag on each line",
    )
    add(
        "settings",
        nargs="*",
        metavar="reader.KEY=VALUE",
        help=f"how to read the file, as in reader.header=false; KEY is {', '.join(_KEYS)}",
    )
    add(
        "-l",
        "--label",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the column to predict (default: the last); for pictures, the level of the "
        "subfolders that name the classes",
    )
    add(
        "--task",
        choices=("classification", "regression", "tagging"),
        help="default: by the file's name and the label's values",
    )
    add("--encoding", metavar="NAME", help="of a text file, such as cp1252 (default: UTF-8)")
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
        encoding = [f"reader.encoding={options.encoding}"] if options.encoding else []
        label, keys = _settings(options.label, [*options.settings, *encoding])
        starter = _starter(data, output, label, options.task, keys)
    except ExpctlError as error:
        named = [key for key in _KEYS if f"reader.{key}" in str(error)][:1]
        ways = ("--encoding NAME" if key == "encoding" else f"reader.{key}=..." for key in named)
        how = "".join(f" (init takes it as {way})" for way in ways)
        raise Refusal.of("init", f"{error}{how}") from error
    typed = shlex.quote(str(output))
    write_file(output, starter.text(typed))
    print(f"Wrote {output}. {starter.purpose}")
    for note in starter.notes if options.data else ():
        print(f"  {note}")
    print(f"Run it with: expctl {typed}")
    return 0


def _settings(labels: list[str], words: list[str]) -> tuple[str | None, dict[str, object]]:
    """The label, which may also be a word by itself, and the keys for the reader."""
    from expctl.cli.dry_read import DryRead

    keys: dict[str, object] = {}
    for word in words:
        key, equals, value = word.removeprefix("reader.").partition("=")
        if not (equals and word.startswith("reader.")):
            labels = [*labels, word]
        elif key not in _KEYS:
            raise ExpctlError(f"{word}: of the reader's keys it takes {', '.join(_KEYS)}")
        elif key == "missing_values":
            keys[key] = [part.strip() for part in value.strip("[]").split(",")]
        else:
            keys[key] = {"true": True, "false": False, "\\t": "\t"}.get(value, value)
    if len(labels := list(dict.fromkeys(labels))) > 1:
        raise ExpctlError(
            f"it predicts one column, but was given {len(labels)}: {', '.join(labels)}; name one, "
            "and add the others to the experiment's `exclude` or to its target"
        )
    reader = DryRead({}, **keys).reader
    return next(iter(labels), None), {key: getattr(reader, key) for key in keys}


def _starter(
    data: Path, output: Path, label: str | None, task: str | None, keys: dict[str, object]
) -> Starter:
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if data.is_dir() or suffix == ".map" or keys.get("format") == "image":
        from expctl.cli.starter_pictures import for_pictures

        is_level = data.is_dir() and label in tuple("123456789")
        if (label and not is_level) or task not in (None, "classification"):
            raise ExpctlError(
                "pictures are classified by their subfolders; give no task, and as --label "
                "at most the level of those subfolders, from 1"
            )
        return for_pictures(data, output, int(label) if label else None, keys)
    if suffix in _SPREADSHEETS:
        raise ExpctlError(f"{data} is not CSV; save the table as CSV (UTF-8)")
    if suffix in _OTHER_FORMATS or keys.get("format") not in (None, "csv", "uci", "text"):
        raise ExpctlError(
            f"it does not read {keys.get('format', suffix)} files; run `expctl init` alone, and "
            "change that experiment's reader as `expctl --help reader` says"
        )
    if task == "tagging" or (task is None and _is_tagged(data, suffix, keys)):
        from expctl.cli.starter_sentences import for_sentences

        return for_sentences(data, output, label, keys)
    from expctl.cli.starter_table import for_table

    return for_table(data, output, label, task, keys)


def _is_tagged(data: Path, suffix: str, keys: dict[str, object]) -> bool:
    """Whether a file holds a token on each line. Refuses one that could as well be a table."""
    from expctl.data.formats.text_lines import TokenLayout

    if "format" in keys or suffix in _TAGGED:
        return keys.get("format", "text") == "text"
    layout = TokenLayout.of(str(data), str(keys.get("encoding", "utf-8")))
    in_groups = layout.width > 1 and FEWEST_RECORDS <= layout.sentences <= layout.tokens / 2
    if in_groups and not layout.ud and suffix not in (".csv", ".data"):
        raise ExpctlError(
            f"empty lines part the rows of {data} into groups. If it holds tagged sentences, "
            "add --task tagging; if it is a table, add --task classification or regression"
        )
    return in_groups and layout.ud
