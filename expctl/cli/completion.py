"""`--shell-completion`: subcommands, flags, groups, keys of the schema, and their values."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType

from expctl.actions import ACTIONS
from expctl.cli.arguments import SUBCOMMANDS, split_subcommand
from expctl.cli.flags import Argument, Operand
from expctl.cli.shells import SCRIPTS, for_bash, split_line
from expctl.config import tree
from expctl.config.compose import Composer
from expctl.config.key_docs import choices
from expctl.config.schema import Block, Experiment, is_options, kinds_at
from expctl.config.tree import Config, KeyPath
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import YAML_SUFFIXES
from expctl.graph.functions import function_names
from expctl.runs.records.folder import CONFIG


def complete(words: list[str]) -> None:
    """Print a shell's script, or answer that script's query about the line in `COMP_LINE`."""
    request = " ".join(words)
    if request in SCRIPTS:
        print(SCRIPTS[request])
    elif request.startswith("query="):
        line = os.environ.get("COMP_LINE", "")
        (*before, word), open_quote = split_line(line)
        for candidate in sorted(set(_candidates(before[1:], word))):
            if candidate.startswith(word) and candidate.isprintable():
                print(
                    for_bash(candidate, line, open_quote) if request == "query=bash" else candidate
                )
    else:
        raise Refusal.of("--shell-completion", f"takes one of {', '.join(SCRIPTS)}")


def _candidates(before: list[str], word: str) -> Iterator[str]:
    """Where there are none, the shell completes paths."""
    command, typed = split_subcommand(before)
    declared = command.declared()
    flags = {spelling: argument for argument in declared for spelling in argument.spellings}
    given = {flags[earlier].name for earlier in typed if earlier in flags}
    if word.startswith("-"):
        yield from ["--help", *(spelling for spelling in flags if spelling.startswith("--"))]
    elif typed and (flag := flags.get(typed[-1])) and flag.takes_value:
        yield from flag.choices
    elif "shell_completion" in given:
        yield from SCRIPTS
    elif "help" in given:
        yield from ["keys", *function_names(), *(k.rstrip("=") for k in _overrides(None, word))]
    else:
        yield from () if before else SUBCOMMANDS
        for argument in declared:
            yield from _operands(argument, typed, word)


def _operands(argument: Argument, typed: list[str], word: str) -> Iterator[str]:
    match argument.form:
        case Operand(completes="experiment"):
            files = [name for name in typed if name.endswith(YAML_SUFFIXES) and "=" not in name]
            yield from () if files or "=" in word else _files(word)
            yield from _overrides(files[0] if files else None, word)
        case Operand(completes="keys of a run"):
            stored = (Path(folder, CONFIG).expanduser() for folder in typed)
            if file := next(filter(os.path.isfile, stored), None):
                yield from _overrides(str(file), word)
        case Operand() if not typed:
            yield from argument.choices


def _overrides(file: str | None, word: str) -> Iterator[str]:
    with suppress(ExpctlError):
        composer = Composer(file)
        config = composer.compose().config
        key, equals, _ = word.partition("=")
        yield from _values(composer, config, key, word) if equals else _keys(composer, config, key)


def _files(word: str) -> Iterator[str]:
    folder = word[: word.rfind("/") + 1]
    with suppress(OSError):
        for entry in Path(folder).expanduser().iterdir():
            if entry.is_dir() and not entry.name.startswith((".", "_")):
                yield f"{folder}{entry.name}/"
            elif entry.suffix in YAML_SUFFIXES:
                yield folder + entry.name


def _kinds(config: Config, path: KeyPath) -> list[Any]:
    """What the schema allows at a path, with the keys of a block's actions."""
    if not path or path[0] in Experiment.model_fields:
        return list(kinds_at(path))
    named = tree.at(config, (path[0], "action"))
    names = named if isinstance(named, list) else [named if isinstance(named, str) else path[0]]
    roots = [ACTIONS[name] for name in map(str, names) if name in ACTIONS]
    return [kind for root in [*roots, Block] if roots for kind in kinds_at(path[1:], root)]


def _keys(composer: Composer, config: Config, typed: str) -> Iterator[str]:
    parent = tuple(typed.split(".")[:-1])
    written = tree.at(config, parent)
    names = [*written] if isinstance(written, dict) else []
    names += [key for k in _kinds(config, parent) if is_options(k) for key in k.model_fields]
    if not parent:
        names += ACTIONS
        groups = composer.repository.get_group_options("", ObjectType.GROUP)
        yield from (f"{group}=" for group in groups if group != "hydra" and composer.options(group))
    for name in names:
        if tree.dotted(path := (*parent, name)).startswith(typed):
            kinds = _kinds(config, path)
            nested = all(is_options(kind) or "dict" in str(kind)[:4] for kind in kinds)
            is_mapping = nested if kinds else isinstance(tree.at(config, path), dict)
            yield tree.dotted(path) + ("." if is_mapping else "=")


def _values(composer: Composer, config: Config, key: str, word: str) -> Iterator[str]:
    values = composer.options(key) + choices(_kinds(config, tuple(key.split("."))))
    if key == "command":
        blocks = [name for name, v in config.items() if isinstance(v, dict) and "action" in v]
        values += [*ACTIONS, *blocks]
    earlier = word[: max(map(word.rfind, "=:,[")) + 1]
    return (earlier + value for value in values)
