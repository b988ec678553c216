"""From a file and arguments to one frozen config.

Hydra works out which files take part, and in what order. They are merged here, where the schema
is known: precedence, lowest first, is the file's defaults, the file, groups chosen on the command
line, then `key=value`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.default_element import DefaultsTreeNode, GroupDefault, InputDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser import types as grammar
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from expctl.config import tree
from expctl.config.bundled import BUNDLED
from expctl.config.hydra_keys import hydra_group_problems, hydra_problems
from expctl.config.interpolation import freeze, settle
from expctl.config.merge import merged, nested
from expctl.config.overrides import Override, apply_overrides, parse_override
from expctl.config.schema import SECTIONS, Experiment
from expctl.config.sources import SUFFIXES, Repository
from expctl.config.tree import Config
from expctl.core.errors import Problem, Refusal, suggestion

_KINDS = {"~": grammar.OverrideType.DEL, "+": grammar.OverrideType.ADD}


@dataclass(frozen=True)
class Composition:
    draft: Config
    """With keys that still refer to each other, so that a sweep can change them."""
    hydra: Config
    """The `hydra.*` keys that were set."""
    choices: tuple[str, ...]
    """The command line's choices of groups, as Hydra itself takes them."""
    launcher: str
    """The option of `hydra/launcher`."""

    @cached_property
    def config(self) -> Config:
        """Frozen: what `make_plan` takes and a run's folder keeps."""
        return freeze(self.draft)

    @property
    def declares_sweep(self) -> bool:
        multirun = str(self.hydra.get("mode")).upper() == "MULTIRUN"
        return multirun or bool(_given(self.draft, "sweep", "params"))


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
        if self.file.suffix.lower() not in SUFFIXES:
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
        return not isinstance(override.value, dict) and bool(self.options(override.key))

    def compose(self, arguments: Sequence[str | Override] = ()) -> Composition:
        overrides = _parsed(arguments)
        choices = [override for override in overrides if self.is_choice(override)]
        defaults, choices = self._defaults(choices)
        config: Config = {}
        for layer in self._layers(defaults, choices):
            config = merged(config, layer)
        changes = [override for override in overrides if not self.is_choice(override)]
        typed = apply_overrides(
            {}, [o for o in changes if o.path[0] == "hydra" and o.prefix != "~"]
        )
        problems = [
            *hydra_group_problems(defaults.overrides.known_choices),
            *hydra_problems(config.get("hydra") or {}, typed=False),
            *hydra_problems(typed.get("hydra") or {}, typed=True),
        ]
        if problems:
            raise Refusal(problems)
        config = apply_overrides(config, changes)
        hydra = config.pop("hydra", None) or {}
        written = tuple(_as_typed(choice) for choice in choices)
        launcher = str(defaults.overrides.known_choices.get("hydra/launcher"))
        return Composition(self._settled(config, hydra, defaults), hydra, written, launcher)

    def _settled(self, config: Config, hydra: Config, defaults: DefaultsList) -> Config:
        name = config.get("name") or _given(hydra, "job", "name") or self.file.stem
        config = {"name": name, **{key: value for key, value in config.items() if key != "name"}}
        if folder := _given(hydra, "run", "dir"):
            config.setdefault("run_dir", folder)
        runtime = {"cwd": Path.cwd(), "choices": defaults.overrides.known_choices}
        known = {"job": {"name": name}, "runtime": {**runtime, "output_dir": "${run_dir}"}}
        return settle(config, self._now, known)

    def _defaults(self, choices: list[Override]) -> tuple[DefaultsList, list[Override]]:
        """A choice replaces the file's own for that group, or else is added to its defaults."""
        self.repository.requests = 0
        for choice in choices:
            self._check(choice)
        choices = sorted(choices, key=lambda choice: not self._is_global(choice))
        for _ in range(len(choices) + 1):
            try:
                listed = [_for_hydra(choice) for choice in choices]
                return create_defaults_list(
                    self.repository, self.file.name, listed, True, False
                ), choices
            except (HydraException, OmegaConfBaseException, ValueError) as error:
                failure = error
            except RecursionError:
                raise Refusal.of("defaults", "the files include each other in a circle") from None
            new = [c for c in choices if str(failure).startswith(f"Could not override '{c.key}'")]
            if not (new and isinstance(failure, ConfigCompositionException)):
                break
            choices = [Override(c.key, c.value, "+") if c in new else c for c in choices]
        raise Refusal.of("defaults", _brief(failure))

    def _check(self, choice: Override) -> None:
        group, options = choice.key.partition("@")[0], self.options(choice.key)
        for option in choice.value if isinstance(choice.value, list) else [choice.value]:
            if choice.prefix == "~" or self.repository.config_exists(f"{group}/{option}"):
                continue
            hint = "; add -m to sweep" if "," in str(option) else suggestion(str(option), options)
            message = f"has no option {option}; there are {', '.join(options)}{hint}"
            raise Refusal.of(choice.key, message)

    def _is_global(self, choice: Override) -> bool:
        return self.repository.is_global(choice.key.partition("@")[0], choice.value)

    def _layers(self, defaults: DefaultsList, choices: list[Override]) -> Iterator[Config]:
        """Each file's keys in their package, lowest precedence first."""
        chosen = {choice.key: 1 if self._is_global(choice) else 2 for choice in choices}
        ranks = dict(_ranks(defaults.defaults_tree, chosen, 0))
        size = 0
        for entry in sorted(
            defaults.defaults, key=lambda e: ranks.get((e.config_path, e.package), 0)
        ):
            if content := self.repository.content(entry.config_path or ""):
                if (size := size + tree.size_of(content)) > tree.MAX_SIZE:
                    raise Refusal.of(str(self.file), tree.TOO_LARGE)
                yield nested(entry.package.split(".") if entry.package else (), content)


def _ranks(
    node: DefaultsTreeNode | InputDefault, chosen: dict[str, int], rank: int
) -> Iterator[tuple[tuple[str | None, str | None], int]]:
    """For each file, the rank of the highest choice on the command line that brought it in."""
    default = node.node if isinstance(node, DefaultsTreeNode) else node
    if default.is_self() or default.is_deleted():
        return
    if not default.is_virtual():
        grouped = isinstance(default, GroupDefault)
        key = default.get_override_key() if grouped else default.get_group_path()
        rank = max(rank, chosen.get(key, 0))
        if default.get_name() is not None:
            yield (default.get_config_path(), default.get_final_package()), rank
    for child in getattr(node, "children", None) or ():
        yield from _ranks(child, chosen, rank)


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


def _for_hydra(choice: Override) -> grammar.Override:
    group, _, package = choice.key.partition("@")
    value = [*map(str, choice.value)] if isinstance(choice.value, list) else str(choice.value)
    return grammar.Override(
        type=_KINDS.get(choice.prefix, grammar.OverrideType.CHANGE),
        key_or_group=group,
        package=package or None,
        value_type=grammar.ValueType.ELEMENT,
        _value=None if choice.prefix == "~" else value,
    )


def _as_typed(choice: Override) -> str:
    value = "" if choice.prefix == "~" else f"={_for_hydra(choice).get_value_element_as_str()}"
    return f"{choice.prefix}{choice.key}{value}"


def _given(config: Config, *path: str) -> Any:
    value = tree.at(config, path)
    return None if value is tree.ABSENT else value


def _brief(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException):
        text = text.partition("Config search path:")[0]
    return " ".join(text.split())


def _similar_file(path: Path) -> str:
    return suggestion(path.name, (other.name for other in path.parent.glob("*.y*ml")))
