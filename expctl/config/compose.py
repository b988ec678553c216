"""From a file and arguments to one frozen config.

Hydra works out which files take part, and in what order. They are merged here, where the schema
is known: precedence, lowest first, is the file's defaults, the file, groups chosen on the command
line, then `key=value`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType

from expctl.config import tree
from expctl.config.bundled import BUNDLED
from expctl.config.hydra.groups import SelectedFiles, select
from expctl.config.hydra.keys import hydra_group_problems, hydra_problems
from expctl.config.hydra.sources import Repository
from expctl.config.interpolation import freeze, settle
from expctl.config.literals import interpreted
from expctl.config.merge import merged
from expctl.config.overrides import Override, apply_overrides, parse_override
from expctl.config.schema import SECTIONS, Experiment
from expctl.config.tree import Config
from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.files import YAML_SUFFIXES


@dataclass(frozen=True)
class Composition:
    """An experiment's files and overrides, merged into one config."""

    draft: Config
    """The config with keys that still refer to each other, so that a sweep can change them."""
    hydra: Config
    """The `hydra.*` keys that were set."""
    selection: SelectedFiles

    @cached_property
    def config(self) -> Config:
        """The frozen config, which `make_plan` takes and a run's folder keeps."""
        return freeze(self.draft)

    @property
    def declares_sweep(self) -> bool:
        multirun = str(self.hydra.get("mode")).upper() == "MULTIRUN"
        folds, fold = (_given(self.draft, "reader", "split", key) for key in ("folds", "fold"))
        return (
            multirun or bool(_given(self.draft, "sweep", "params")) or bool(folds and fold is None)
        )


def config_dir_of(file: str | Path | None) -> Path:
    """What `${config_dir}` stands for."""
    return BUNDLED if file is None else Path(file).expanduser().absolute().parent


def compose(file: str | Path | None, overrides: Sequence[str | Override] = ()) -> Config:
    """The frozen config of a file, or of the bundled experiment."""
    return Composer(file).compose(overrides).config


class Composer:
    """Composes one experiment file, as often as a sweep needs."""

    def __init__(self, file: str | Path | None, folders: Sequence[str] = ()) -> None:
        """Groups are looked for beside the file, then in `folders`, then among the bundled ones."""
        self.file = BUNDLED / "config.yaml" if file is None else Path(file).expanduser()
        if not self.file.is_file():
            raise Refusal.of(str(file), f"there is no such file{_similar_file(self.file)}")
        if self.file.suffix.lower() not in YAML_SUFFIXES:
            raise Refusal.of(str(file), "an experiment file's name ends in .yaml")
        self.config_dir = config_dir_of(file)
        self.repository = Repository([str(self.config_dir), *folders, str(BUNDLED)])
        self._now = datetime.now()

    def options(self, group: str) -> list[str]:
        """The options of a group; none if the key is not a group."""
        name = group.partition("@")[0]
        if "." in name or (name in Experiment.model_fields and name not in {*SECTIONS, "sweep"}):
            return []
        return self.repository.get_group_options(name, ObjectType.CONFIG)

    def is_choice(self, override: Override) -> bool:
        sets_key = override.prefix != "~" and isinstance(override.value, dict | None)
        return not sets_key and bool(self.options(override.key))

    def compose(self, arguments: Sequence[str | Override] = ()) -> Composition:
        choices, changes = [], []
        for override in _parsed(arguments):
            if self.is_choice(override):
                self._check(override)
                choices.append(override)
            else:
                changes.append(override)
        selection = select(self.repository, self.file.name, choices)
        config: Config = interpreted(reduce(merged, selection.layers, {}))
        _check_hydra_keys(config, changes, selection)
        config = apply_overrides(config, changes)
        hydra = config.pop("hydra", None) or {}
        return Composition(self._settled(config, hydra, selection), hydra, selection)

    def _settled(self, config: Config, hydra: Config, selection: SelectedFiles) -> Config:
        name = config.get("name") or _given(hydra, "job", "name") or self.file.stem
        config = {"name": name, **{key: value for key, value in config.items() if key != "name"}}
        if folder := _given(hydra, "run", "dir"):
            config.setdefault("run_dir", folder)
        runtime = {"cwd": Path.cwd(), "choices": selection.options, "output_dir": "${run_dir}"}
        return settle(config, self._now, {"job": {"name": name}, "runtime": runtime})

    def _check(self, choice: Override) -> None:
        group, options = choice.key.partition("@")[0], self.options(choice.key)
        for option in choice.value if isinstance(choice.value, list) else [choice.value]:
            if choice.prefix == "~" or self.repository.config_exists(f"{group}/{option}"):
                continue
            hint = "; add -m to sweep" if "," in str(option) else suggestion(str(option), options)
            message = f"has no option {option}; there are {', '.join(options)}{hint}"
            raise Refusal.of(choice.key, message)


def _parsed(arguments: Sequence[str | Override]) -> list[Override]:
    overrides, problems = [], list[Problem]()
    for argument in arguments:
        try:
            overrides.append(parse_override(argument) if isinstance(argument, str) else argument)
        except Refusal as refusal:
            problems += refusal.problems
    if problems:
        raise Refusal(problems)
    return overrides


def _check_hydra_keys(config: Config, changes: list[Override], selection: SelectedFiles) -> None:
    typed = [change for change in changes if change.path[0] == "hydra" and change.prefix != "~"]
    problems = [
        *hydra_group_problems(selection.options),
        *hydra_problems(config.get("hydra") or {}, typed=False),
        *hydra_problems(apply_overrides({}, typed).get("hydra") or {}, typed=True),
    ]
    if problems:
        raise Refusal(problems)


def _given(config: Config, *path: str) -> Any:
    value = tree.at(config, path)
    return None if value is tree.ABSENT else value


def _similar_file(path: Path) -> str:
    return suggestion(path.name, (other.name for other in path.parent.glob("*.y*ml")))
