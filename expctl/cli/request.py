"""Finds the experiment that a command line names, or says what was meant by a wrong start."""

import re
from dataclasses import dataclass
from pathlib import Path

from expctl.actions import ACTIONS
from expctl.cli.arguments import SUBCOMMANDS, ExperimentArguments
from expctl.config.bundled import BUNDLED
from expctl.config.compose import Composer
from expctl.config.overrides import is_sweep, parse_value
from expctl.config.schema import Experiment
from expctl.core.errors import Refusal, suggestion
from expctl.core.files import YAML_SUFFIXES
from expctl.runs.records.folder import RESULTS
from expctl.runs.records.trials import SWEEP

_CNTK_SUFFIXES = (".cntk", ".config", ".bs", ".ndl")
_NEEDS_SWEEP = re.compile(r"\+*(?:(sweep\.confirm)=[1-9]\d*|(sweep\.prune)=halving)")
_HABITS = {
    "run": "needs no subcommand; write expctl FILE.yaml",
    "help": "write expctl --help",
    "version": "write expctl --version",
}


@dataclass(frozen=True)
class ExperimentRequest:
    """An experiment's file and overrides, not yet composed."""

    composer: Composer
    overrides: list[str]
    multirun: bool | None
    """What `-m` or `--run` said; None leaves it to the config."""

    @property
    def is_sweep(self) -> bool:
        if self.multirun is not None:
            return self.multirun
        fixed = [argument for argument in self.overrides if not is_sweep(argument)]
        if self.composer.compose(fixed).declares_sweep:
            return True
        found = next(filter(None, map(_NEEDS_SWEEP.fullmatch, fixed)), None)
        if found and fixed == self.overrides:  # Values with no -m have a message of their own.
            advice = "give the sweep's whole command again, with -m, its values and its run_dir"
            raise Refusal.of(found[1] or found[2], f"nothing is swept here; {advice}")
        return False


def read_request(arguments: ExperimentArguments) -> ExperimentRequest:
    if arguments.multirun and arguments.run:
        raise Refusal.of("--run", "give it or --multirun, not both")
    files = [word for word in arguments.words if _names_file(word)]
    overrides = [word for word in arguments.words if word not in files]
    _point_to_import(files, overrides)
    for word in files:
        _refuse_wrong_start(word)
    if len(files) + bool(arguments.config_name) > 1:
        raise Refusal.of(files[-1], "is not of the form key=value, and there is one file already")
    folders = [_folder(arguments.config_dir)] if arguments.config_dir else []
    file = files[0] if files else _named_file(arguments.config_name, folders)
    composer = Composer(file, [*folders, *_search_path(overrides)])
    return ExperimentRequest(
        composer, overrides, arguments.multirun or (False if arguments.run else None)
    )


def _names_file(word: str) -> bool:
    if "=" in word:
        return word.lower().endswith(YAML_SUFFIXES) and Path(word[:255]).is_file()
    return not word.startswith("~") or word.startswith("~/")


def _point_to_import(files: list[str], overrides: list[str]) -> None:
    named = [word.partition("=")[2] for word in overrides if word.lower().startswith("configfile=")]
    for file in named + [file for file in files if file.lower().endswith(_CNTK_SUFFIXES)]:
        command = f"expctl import {file} -o {Path(file).stem}.yaml"
        raise Refusal.of(file, f"is a CNTK config; convert it first: {command}")


def _refuse_wrong_start(word: str) -> None:
    path = Path(word)
    if word in _HABITS and not path.is_file():
        raise Refusal.of(word, _HABITS[word])
    if word in SUBCOMMANDS:
        raise Refusal.of(word, f"a subcommand comes first: expctl {word} ...")
    is_key = word.partition(".")[0] in Experiment.model_fields and not path.exists()
    if is_key and path.suffix.lower() not in YAML_SUFFIXES:
        raise Refusal.of(word, f"needs a value; write {word}=VALUE, with no spaces")
    if path.suffix.lower() in (".csv", ".tsv", ".conll", ".conllu"):
        raise Refusal.of(word, f"is data; write an experiment for it with: expctl init {word}")
    if not path.suffix and word in ACTIONS:
        raise Refusal.of(word, f"is an action; write command={word}")
    if (path / RESULTS).exists() or (path / SWEEP).exists():
        raise Refusal.of(word, "is a run's folder; use expctl resume, rerun or report")
    if path.is_dir():
        raise Refusal.of(word, f"is a folder; if it holds pictures, begin with: expctl init {word}")
    if not path.suffix and not path.exists():
        hint = suggestion(word, [*SUBCOMMANDS, *(file.name for file in Path().glob("*.yaml"))])
        raise Refusal.of(word, f"is not a subcommand, a file or key=value{hint}")


def _folder(typed: str) -> str:
    if not (folder := Path(typed).expanduser()).is_dir():
        raise Refusal.of("--config-dir", f"there is no folder {typed}")
    return str(folder.absolute())


def _named_file(name: str | None, folders: list[str]) -> Path | None:
    """The user's own config.yaml wins over the bundled one."""
    places = [*folders, ".", str(BUNDLED)] if name else folders
    names = [f"{name or 'config'}{suffix}" for suffix in ("", *YAML_SUFFIXES)]
    found = (path for place in places for n in names if (path := Path(place, n)).is_file())
    if (file := next(found, None)) is None and name:
        raise Refusal.of("--config-name", f"there is no {name} in {(*folders, Path.cwd())[0]}")
    return file


def _search_path(overrides: list[str]) -> list[str]:
    typed = [word.partition("=") for word in overrides]
    values = [parse_value(key, text) for key, _, text in typed if key == "hydra.searchpath"]
    places = [str(p) for value in values for p in (value if isinstance(value, list) else [value])]
    return [p if p.startswith("pkg://") else _folder(p.removeprefix("file://")) for p in places]
