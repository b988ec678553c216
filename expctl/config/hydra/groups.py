"""Which files take part in an experiment, and in what order: Hydra's defaults list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hydra._internal.defaults_list import (
    DefaultsList,
    Overrides,
    _create_defaults_list,
    create_defaults_list,
)
from hydra.core.default_element import DefaultsTreeNode, GroupDefault, InputDefault
from hydra.core.override_parser import types as grammar
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from expctl.config import tree
from expctl.config.hydra.sources import Repository
from expctl.config.merge import nested
from expctl.config.overrides import Override
from expctl.config.tree import Config
from expctl.core.errors import Refusal

_KINDS = {"~": grammar.OverrideType.DEL, "+": grammar.OverrideType.ADD}
_LAUNCHERS = "hydra/launcher/"


@dataclass(frozen=True)
class SelectedFiles:
    """The files of one composition."""

    layers: list[Config]
    """Each file's keys in their package, lowest precedence first."""
    options: dict[str, str | None]
    """The option of each group that takes part."""
    arguments: tuple[str, ...]
    """The command line's choices, as Hydra itself takes them."""
    launcher: str | None
    """The launcher plugin, if one is chosen."""


def select(repository: Repository, primary: str, choices: Sequence[Override]) -> SelectedFiles:
    """The files that take part. A choice replaces the file's own for its group, or is added.

    Chosen groups rank above the file, and whole experiments are the lowest among them.
    """
    repository.requests = 0
    chosen = {c.key: 1 if repository.is_global(c.key, c.value) else 2 for c in choices}
    defaults, choices = _resolved(repository, primary, sorted(choices, key=lambda c: chosen[c.key]))
    ranks = dict(_ranks(defaults.defaults_tree, chosen, 0))
    files = [(entry.config_path or "", entry.package) for entry in defaults.defaults]
    layers, launcher, size = [], None, 0
    for path, package in sorted(files, key=lambda file: ranks.get(file, 0)):
        if content := repository.content(path):
            if (size := size + tree.size_of(content)) > tree.MAX_SIZE:
                raise Refusal.of(primary, tree.TOO_LARGE)
            layers.append(nested(package.split(".") if package else (), content))
        elif content is None and path.startswith(_LAUNCHERS) and path != f"{_LAUNCHERS}basic":
            launcher = path.removeprefix(_LAUNCHERS)
    options = defaults.overrides.known_choices
    return SelectedFiles(layers, options, tuple(map(_as_typed, choices)), launcher)


def _resolved(
    repository: Repository, primary: str, choices: Sequence[Override]
) -> tuple[DefaultsList, Sequence[Override]]:
    """The defaults list, and the choices with `+` for each group that the files do not list."""
    try:
        while unlisted := _first_unlisted(repository, primary, choices):
            choices = [Override(c.key, c.value, "+") if c.key == unlisted else c for c in choices]
        listed = [_for_hydra(choice) for choice in choices]
        defaults = create_defaults_list(
            repository, primary, listed, prepend_hydra=True, skip_missing=False
        )
    except RecursionError:
        raise Refusal.of("defaults", "the files include each other in a circle") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise Refusal.of("defaults", _brief(error)) from None
    return defaults, choices


def _first_unlisted(
    repository: Repository, primary: str, choices: Sequence[Override]
) -> str | None:
    """The first chosen group that replaces nothing. Adding it may bring in the later ones."""
    if not (replacing := [choice.key for choice in choices if choice.prefix not in _KINDS]):
        return None
    overrides = Overrides(repository, [_for_hydra(choice) for choice in choices])
    _create_defaults_list(repository, primary, overrides, prepend_hydra=True, skip_missing=False)
    repository.requests = 0
    unused = {key for key, facts in overrides.override_metadata.items() if not facts.used}
    return next((key for key in replacing if key in unused), None)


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


def _brief(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException):
        text = text.partition("Config search path:")[0]
    return " ".join(text.split())
