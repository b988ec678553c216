"""`--shell-completion`: subcommands, flags, groups, keys of the schema, and their values."""

import argparse
import io
import os
import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from hydra.core.object_type import ObjectType

from expctl.actions import ACTIONS
from expctl.cli.main import SUBCOMMANDS, main
from expctl.cli.shells import SCRIPTS, for_bash, split_line
from expctl.config import tree
from expctl.config.compose import Composer
from expctl.config.key_docs import choices
from expctl.config.schema import Block, Experiment, is_options, kinds_at
from expctl.config.sources import SUFFIXES
from expctl.config.tree import Config, KeyPath
from expctl.core.errors import ExpctlError, Refusal
from expctl.graph.functions import function_names
from expctl.runs.folder import CONFIG


def complete(words: list[str], parser: argparse.ArgumentParser) -> None:
    """Print a shell's script, or answer that script's query about the line in `COMP_LINE`."""
    request = " ".join(words)
    if request in SCRIPTS:
        print(SCRIPTS[request])
    elif request.startswith("query="):
        line = os.environ.get("COMP_LINE", "")
        (*before, word), open_quote = split_line(line)
        for candidate in sorted(set(_candidates(before[1:], word, parser))):
            if candidate.startswith(word) and candidate.isprintable():
                print(
                    for_bash(candidate, line, open_quote) if request == "query=bash" else candidate
                )
    else:
        raise Refusal.of("--shell-completion", f"takes one of {', '.join(SCRIPTS)}")


def _candidates(before: list[str], word: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    """Where there are none, the shell completes paths."""
    subcommand = before[0] if before and before[0] in SUBCOMMANDS else None
    usage = _help_of(subcommand) if subcommand else parser.format_help()
    if word.startswith("-"):
        yield from re.findall(r"--[a-z-]+", usage)
    elif before and (value := _value_of(before[-1], usage)):
        yield from value[1:-1].split(",") if value.startswith("{") else ()
    elif subcommand in ("resume", "rerun"):
        stored = (Path(typed, CONFIG).expanduser() for typed in before[1:])
        if file := next(filter(os.path.isfile, stored), None):
            yield from _overrides(str(file), word)
    elif subcommand == "cache":
        yield from ["show", "clear"] * (len(before) == 1)
    elif "-sc" in before or "--shell-completion" in before:
        yield from SCRIPTS
    elif "--help" in before or "-h" in before:
        yield from ["keys", *function_names(), *(k.rstrip("=") for k in _overrides(None, word))]
    elif subcommand in (None, "check"):
        files = [typed for typed in before if typed.endswith(SUFFIXES) and "=" not in typed]
        yield from () if before else SUBCOMMANDS
        yield from () if files or "=" in word else _files(word)
        yield from _overrides(files[0] if files else None, word)


def _value_of(flag: str, usage: str) -> str | None:
    """What the help shows after a flag that takes a value: `FILE`, or `{a,b}`."""
    shown = re.search(rf"(?<![\w-]){re.escape(flag)}(?:, -[\w-]+)* \[?({{.*?}}|[A-Z]+\b)", usage)
    return shown[1] if shown and flag.startswith("-") else None


def _overrides(file: str | None, word: str) -> Iterator[str]:
    with suppress(ExpctlError):
        composer = Composer(file)
        config = composer.compose().config
        key, equals, _ = word.partition("=")
        yield from _values(composer, config, key, word) if equals else _keys(composer, config, key)


def _help_of(subcommand: str) -> str:
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        main([subcommand, "--help"])
    return text.getvalue()


def _files(word: str) -> Iterator[str]:
    folder = word[: word.rfind("/") + 1]
    with suppress(OSError):
        for entry in Path(folder).expanduser().iterdir():
            if entry.is_dir() and not entry.name.startswith((".", "_")):
                yield f"{folder}{entry.name}/"
            elif entry.suffix in (".yaml", ".yml"):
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
