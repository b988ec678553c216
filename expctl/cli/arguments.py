"""The table of every subcommand's flags, from which parsing, help and completion all come."""

import math
from argparse import SUPPRESS
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from expctl.cli.flags import Arguments, Flag, Operand, WithPlugins
from expctl.runs.compare.listing import FACTS
from expctl.runs.records.folder import REPORT
from expctl.starters.request import READER_KEYS, Task

TOLERANCE = 1e-5


def tolerance(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ValueError
    return value


def days(text: str) -> float:
    """argparse calls a bad value by this function's name."""
    return tolerance(text)


_TOLERANCE = Flag(
    "--tolerance",
    "the largest difference that counts as equal, relative for values above 1 "
    f"(default {TOLERANCE:g})",
    metavar="X",
    convert=tolerance,
)
_MODEL = Operand("a model file, or the folder of a run or a sweep", metavar="MODEL")
_Info = Literal["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


_NOTE = Flag("--note", "any text; an empty one removes the note", metavar="TEXT")


@dataclass(frozen=True, kw_only=True)
class LaunchArguments(Arguments):
    """The arguments of a subcommand that starts or continues a run."""

    tags: Annotated[list[str], Flag("--tag", "words to find the run by", metavar="TAG,...")]
    note: Annotated[str | None, _NOTE]
    mlflow: Annotated[
        str | None,
        Flag("--mlflow", "send it to this server (default: MLFLOW_TRACKING_URI)", metavar="URI"),
    ]


@dataclass(frozen=True, kw_only=True)
class ExperimentArguments(WithPlugins):
    """What names an experiment: a file, overrides, and Hydra's flags for finding it."""

    words: Annotated[list[str], Operand(SUPPRESS, completes="experiment")]
    multirun: Annotated[bool, Flag("-m --multirun", "sweep: key=a,b,c runs a trial for each value")]
    run: Annotated[bool, Flag("-r --run", "run once, though the file declares a sweep")]
    config_name: Annotated[
        str | None, Flag("-cn --config-name", "the file, as Hydra names it", metavar="NAME")
    ]
    config_dir: Annotated[
        str | None,
        Flag(
            "-cd --config-dir -cp --config-path",
            "a folder with that file (default config.yaml), or with more groups",
            metavar="DIR",
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class CheckArguments(ExperimentArguments):
    """Validate an experiment and print its plan. Runs nothing and writes nothing."""

    subcommand = "check"
    summary = "validate an experiment and print its plan; runs nothing"
    usage = "expctl check [FILE.yaml] [key=value ...] [flags]"


@dataclass(frozen=True, kw_only=True)
class InitArguments(Arguments):
    """Write a commented experiment: for your data, or else for the bundled digits."""

    subcommand = "init"
    summary = "write an experiment for a table, a forecast, text, pictures or sound"

    data: Annotated[
        str | None,
        Operand(
            "a table (CSV, text, Parquet, JSON or a workbook), a folder of pictures or sound with "
            "a subfolder for each class, a plain text, or a .conll file with a word and its tag "
            "on each line",
            metavar="DATA",
        ),
    ]
    settings: Annotated[
        list[str],
        Operand(
            f"how to read the file, as in reader.header=false; KEY is {', '.join(READER_KEYS)}",
            metavar="reader.KEY=VALUE",
        ),
    ]
    labels: Annotated[
        list[str],
        Flag(
            "-l --label",
            "a column to predict (default: the last; repeat it for several); for a folder, the "
            "level of the subfolders that name the classes",
            metavar="COLUMN",
        ),
    ]
    task: Annotated[
        Task | None, Flag("--task", "default: by the file's name and the label's values")
    ]
    base: Annotated[
        str | None,
        Flag("--from", "fine-tune a pretrained model: hf:NAME, or its folder", metavar="MODEL"),
    ]
    group: Annotated[
        str | None,
        Flag(
            "--group",
            "keep the rows with one value in one data set; with --forecast, in one series",
            metavar="COLUMN",
        ),
    ]
    time: Annotated[
        str | None,
        Flag(
            "--time",
            "test on the latest rows (default: by their dates, if any); true goes by the file's "
            "order, and false by chance",
            metavar="COLUMN",
        ),
    ]
    forecast: Annotated[
        int | None,
        Flag("--forecast", "predict the label's next N rows from the rows before", metavar="N"),
    ]
    class_weights: Annotated[
        bool,
        Flag("--class-weights", "make each class count the same, which skews the probabilities"),
    ]
    encoding: Annotated[
        str | None,
        Flag("--encoding", "of a text file, such as cp1252 (default: UTF-8)", metavar="NAME"),
    ]
    output: Annotated[
        str | None, Flag("-o --output", "default: DATA.yaml, or experiment.yaml", metavar="FILE")
    ]
    force: Annotated[bool, Flag("--force", "replace the file if it exists")]


@dataclass(frozen=True, kw_only=True)
class PredictArguments(WithPlugins):
    """Write a model's answers for new data, which is read as its training data was."""

    subcommand = "predict"
    summary = "write a model's answers for new data; needs no experiment"

    model: Annotated[str, _MODEL]
    data: Annotated[str, Operand("a file or a folder; it needs no labels", metavar="DATA")]
    settings: Annotated[
        list[str],
        Operand(
            "where the file differs from that of training, as in reader.encoding=cp1252",
            metavar="reader.KEY=VALUE",
        ),
    ]
    output: Annotated[
        str | None,
        Flag(
            "-o --output",
            ".csv, .parquet or .npz (default: CSV on standard output)",
            metavar="FILE",
        ),
    ]
    nodes: Annotated[
        list[str], Flag("--node", "a node to write (default: the outputs)", metavar="NAME")
    ]
    kept: Annotated[
        list[str],
        Flag("--keep", "a table's column, such as an id, to copy to the answers", metavar="COLUMN"),
    ]


@dataclass(frozen=True, kw_only=True)
class GenerateArguments(WithPlugins):
    """Print a prompt and a language model's continuation of it."""

    subcommand = "generate"
    summary = "continue a prompt with a language model; needs no experiment"
    usage = "expctl generate MODEL [PROMPT] [KEY=VALUE ...] [flags]"
    epilog = 'example: expctl generate plays "To be, or" method=sample temperature=0.8 seed=2'

    model: Annotated[str, _MODEL]
    words: Annotated[
        list[str],
        Operand(
            "the text to continue; then `seed`, or keys that `expctl --help generate` explains",
            metavar="PROMPT, KEY=VALUE",
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class ResumeArguments(LaunchArguments, WithPlugins):
    """Continue a run or a sweep from its checkpoints, skipping what has finished."""

    subcommand = "resume"
    summary = "continue a run or a sweep that was stopped"

    folder: Annotated[str, Operand("the folder of a run or a sweep", metavar="RUN")]
    overrides: Annotated[
        list[str],
        Operand(
            "such as ranks=2 or sgd.max_epochs=50", metavar="key=value", completes="keys of a run"
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class RerunArguments(LaunchArguments, WithPlugins):
    """Repeat a run from the start in a new folder, and compare the two."""

    subcommand = "rerun"
    summary = "repeat a run, and say whether it came out the same"
    epilog = "exit status: 0 identical bit for bit, 3 equal within tolerance, 4 different"

    folder: Annotated[str, Operand("the run's folder", metavar="RUN")]
    overrides: Annotated[
        list[str],
        Operand(
            "such as device=cpu or run_dir=again", metavar="key=value", completes="keys of a run"
        ),
    ]
    tolerance: Annotated[float, _TOLERANCE] = TOLERANCE


@dataclass(frozen=True, kw_only=True)
class RunsArguments(Arguments):
    """List the runs under some folders (default: outputs), oldest first."""

    subcommand = "runs"
    summary = "list runs"
    epilog = "example: expctl runs status=completed 'test.err<0.05' --sort test.err --show seed"

    words: Annotated[
        list[str],
        Operand(
            f"a condition compares a config key, a score, tag, note or one of {', '.join(FACTS)} "
            "by = != < <= > >=; text may hold * and ?",
            metavar="FOLDER | CONDITION",
        ),
    ]
    sort: Annotated[str, Flag("--sort", "lowest first", metavar="KEY")] = "started"
    reverse: Annotated[bool, Flag("--reverse", "highest first")]
    limit: Annotated[int | None, Flag("--limit", "only the first N rows", metavar="N")]
    show: Annotated[list[str], Flag("--show", "more columns", metavar="KEY,...")]
    group: Annotated[
        bool,
        Flag("--group", "one row for runs that differ only in seed or fold: mean ± deviation"),
    ]
    format: Annotated[
        Literal["table", "json", "csv", "markdown", "latex"],
        Flag("--format", "markdown and latex are always grouped"),
    ] = "table"


@dataclass(frozen=True, kw_only=True)
class TagArguments(WithPlugins):
    """Show or change the tags and the note of a run or a sweep, which `expctl runs` filters by."""

    subcommand = "tag"
    summary = "put tags and a note on a run or a sweep"

    folder: Annotated[str, Operand("the folder of a run or a sweep", metavar="RUN")]
    tags: Annotated[list[str], Operand("tags to add", metavar="TAG")]
    remove: Annotated[list[str], Flag("--remove", "tags to take off", metavar="TAG,...")]
    note: Annotated[str | None, _NOTE]


@dataclass(frozen=True, kw_only=True)
class CleanArguments(Arguments):
    """Free disk space under some folders (default: outputs). Shows what would go, and asks first.
    With none of --epochs, --checkpoints, --failed and --cache, it takes the first two, the failed
    runs that have nothing to resume from, and the cache unless runs are named.
    """

    subcommand = "clean"
    summary = "free epoch files, checkpoints, failed runs and old cache entries"
    epilog = "example: expctl clean 'tag!=paper' --older-than 14"

    words: Annotated[list[str], Operand("as for expctl runs", metavar="FOLDER | CONDITION")]
    epochs: Annotated[bool, Flag("--epochs", "the models of single epochs, except the best")]
    checkpoints: Annotated[bool, Flag("--checkpoints", "those of trainings that have finished")]
    failed: Annotated[bool, Flag("--failed", "failed runs, even if they could be resumed")]
    cache: Annotated[bool, Flag("--cache", "entries that no file matches, or unused for 30 days")]
    older_than: Annotated[
        float | None,
        Flag("--older-than", "only what has been idle so long", metavar="DAYS", convert=days),
    ]
    dry_run: Annotated[bool, Flag("-n --dry-run", "list every file, and remove nothing")]
    yes: Annotated[bool, Flag("-y --yes", "do not ask")]


@dataclass(frozen=True, kw_only=True)
class MlflowArguments(Arguments):
    """Send the runs and sweeps under some folders (default: outputs) to MLflow. Those that are
    there already are brought up to date.
    """

    subcommand = "mlflow"
    summary = "send stored runs and sweeps to MLflow"

    words: Annotated[list[str], Operand("as for expctl runs", metavar="FOLDER | CONDITION")]
    mlflow: Annotated[
        str | None, Flag("--to", "the server (default: MLFLOW_TRACKING_URI)", metavar="URI")
    ]


@dataclass(frozen=True, kw_only=True)
class CompareArguments(WithPlugins):
    """Show how runs differ in config, scores and models, and whether that is beyond noise."""

    subcommand = "compare"
    summary = "show how runs differ"

    runs: Annotated[
        list[str],
        Operand("runs' or sweeps' folders, or model files", metavar="RUN", at_least_one=True),
    ]
    tolerance: Annotated[float, _TOLERANCE] = TOLERANCE


@dataclass(frozen=True, kw_only=True)
class ReportArguments(WithPlugins):
    """Write an HTML report that works offline."""

    subcommand = "report"
    summary = "write an HTML report of some runs"

    folders: Annotated[
        list[str],
        Operand("runs, sweeps, or folders that hold them", metavar="FOLDER", at_least_one=True),
    ]
    output: Annotated[
        str | None,
        Flag(
            "-o --output",
            f"default: {REPORT} in the folder if one is given, or else in the current one",
            metavar="FILE",
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class ImportArguments(Arguments):
    """Convert a pretrained model, a CNTK config or a CNTK v2 model."""

    subcommand = "import"
    summary = "convert a pretrained model, or a CNTK config or model"

    source: Annotated[
        str,
        Operand(
            "hf:NAME, or a folder with config.json and safetensors; X.cntk or X.model; "
            "A.cntk+B.cntk reads two configs as one"
        ),
    ]
    overrides: Annotated[
        list[str], Operand("for a config, as on CNTK's command line", metavar="name=value")
    ]
    output: Annotated[
        Path | None, Flag("-o --output", "default: X.yaml or X.safetensors, here", metavar="FILE")
    ]
    cntk_weights: Annotated[
        bool,
        Flag(
            "--cntk-weights",
            "start from the weights that CNTK draws on a CPU, written as .npy files",
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class CacheArguments(Arguments):
    """Show or clear the cache of parsed data files. EXPCTL_CACHE names its folder."""

    subcommand = "cache"
    summary = "show or clear the cache of parsed data"

    what: Annotated[Literal["show", "clear"], Operand()] = "show"


@dataclass(frozen=True, kw_only=True)
class SchemaArguments(WithPlugins):
    """Print the JSON Schema of experiment files. Save it as expctl.schema.json, and begin a file
    with: # yaml-language-server: $schema=expctl.schema.json
    """

    subcommand = "schema"
    summary = "print the JSON Schema of experiment files, for editors"


@dataclass(frozen=True, kw_only=True)
class DoctorArguments(Arguments):
    """List the devices and libraries, and train four small networks on each device."""

    subcommand = "doctor"
    summary = "check that this machine's CPU and GPUs train correctly"
    epilog = "exit status: 0 if every device trains, or else 1"


SUBCOMMANDS: dict[str, type[Arguments]] = {
    arguments.subcommand: arguments
    for arguments in (
        CheckArguments,
        InitArguments,
        PredictArguments,
        GenerateArguments,
        ResumeArguments,
        RerunArguments,
        RunsArguments,
        TagArguments,
        CompareArguments,
        ReportArguments,
        ImportArguments,
        MlflowArguments,
        CleanArguments,
        CacheArguments,
        SchemaArguments,
        DoctorArguments,
    )
}


@dataclass(frozen=True, kw_only=True)
class RunArguments(LaunchArguments, ExperimentArguments):
    """Run a neural-network experiment from one YAML file, or the bundled one."""

    usage = (
        "expctl [FILE.yaml] [key=value ...] [group=option ...] [flags]\n"
        f"       expctl {{{','.join(SUBCOMMANDS)}}} ..."
    )

    help: Annotated[bool, Flag("-h --help", "this help; `--help sgd` explains those keys")]
    cfg: Annotated[
        Literal["job", "hydra", "all"] | None, Flag("-c --cfg", "print the composed config")
    ]
    package: Annotated[
        str | None, Flag("-p --package", "with --cfg: only this part", metavar="KEY")
    ]
    resolve: Annotated[bool, Flag("--resolve", "with --cfg: resolve every interpolation")]
    info: Annotated[
        _Info | None, Flag("-i --info", ", ".join(get_args(_Info)), metavar="WHAT", alone="all")
    ]
    shell_completion: Annotated[
        bool, Flag("-sc --shell-completion", "with install=bash, zsh or fish")
    ]
    hydra_help: Annotated[bool, Flag("--hydra-help", "the hydra.* keys and groups that apply")]
    version: Annotated[bool, Flag("--version", "print the version")]


def split_subcommand(words: list[str]) -> tuple[type[Arguments], list[str]]:
    """The class of arguments that a command line calls for, and the words that are left for it."""
    if words and words[0] in SUBCOMMANDS:
        return SUBCOMMANDS[words[0]], words[1:]
    return RunArguments, words
