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
from expctl.config import tree
from expctl.config.compose import Composer
from expctl.config.key_docs import choices
from expctl.config.schema import Block, Experiment, is_options, kinds_at
from expctl.config.tree import Config, KeyPath
from expctl.core.errors import ExpctlError, Refusal

_SCRIPTS = {
    "install=bash": """\
_expctl() {
    mapfile -t COMPREPLY < <(COMP_LINE="${COMP_LINE:0:COMP_POINT}" expctl -sc query=bash)
    case "${COMPREPLY[0]}" in *[=./]) compopt -o nospace 2>/dev/null ;; esac
}
complete -o default -F _expctl expctl""",
    "install=zsh": """\
_expctl() {
    local -a found=(${(f)"$(COMP_LINE="$LBUFFER" expctl -sc query=zsh)"})
    if (( $#found )); then compadd -Q -S '' -a found; else compset -P '*='; _files; fi
}
compdef _expctl expctl""",
    "install=fish": "complete -c expctl -a '(COMP_LINE=(commandline -cp) expctl -sc query=fish)'",
    "uninstall=bash": "complete -r expctl",
    "uninstall=zsh": "compdef -d expctl",
    "uninstall=fish": "complete -e -c expctl",
}


def complete(words: list[str], parser: argparse.ArgumentParser) -> None:
    """Print a shell's script, or answer that script's query about the line in `COMP_LINE`."""
    request = " ".join(words)
    if request in _SCRIPTS:
        print(_SCRIPTS[request])
    elif request.startswith("query="):
        *before, word = re.split(r"\s+", os.environ.get("COMP_LINE", "").lstrip())
        # To bash, a word begins after the last = or :
        start = max(map(word.rfind, "=:")) + 1 if request == "query=bash" else 0
        for candidate in sorted(set(_candidates(before[1:], word, parser))):
            if candidate.startswith(word):
                print(candidate[start:])
    else:
        raise Refusal.of("--shell-completion", f"takes one of {', '.join(_SCRIPTS)}")


def _candidates(before: list[str], word: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    if before and before[0] in SUBCOMMANDS and before[0] != "check":
        if word.startswith("-"):
            yield from _flags(_help_of(before[0]))
        return  # the shell completes paths
    if word.startswith("-"):
        yield from _flags(parser.format_help())
        return
    files = [typed for typed in before if typed.endswith((".yaml", ".yml")) and "=" not in typed]
    if not before:
        yield from SUBCOMMANDS
    if not files and "=" not in word:
        yield from _files(word)
    with suppress(ExpctlError):
        composer = Composer(files[0] if files else None)
        config = composer.compose().config
        key, equals, _ = word.partition("=")
        yield from _values(composer, config, key, word) if equals else _keys(composer, config, key)


def _flags(help_text: str) -> list[str]:
    return re.findall(r"--[a-z-]+", help_text)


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
