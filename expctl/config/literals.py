"""Values such as `1.10`, `007` and `true`, which are other text once they have been read.

Each is kept as it was typed where it serves as text: under a key that takes text, and in a var
that becomes part of one. Everywhere else it is the number or truth value.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from expctl.actions import ACTIONS
from expctl.config import tree
from expctl.config.schema import Block, kinds_at
from expctl.config.tree import Config, KeyPath

_REFERENCE = re.compile(r"\$\{\s*(?:oc\.select:\s*)?([\w.\[\]]+)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_SWEPT = ("sweep", "params")


class Literal(str):
    """A number or truth value as it was typed, until `interpreted` decides which it is."""


def literal(text: str, value: Any) -> Any:
    """The value that was read from this text, or a `Literal` if the text would be lost."""
    # YAML is written with true for True and 1.0e-05 for 1e-05.
    differs = isinstance(value, int | float) and (str(value) != text or "e" in text)
    return Literal(text) if differs and not isinstance(value_of(text), str) else value


def value_of(text: str) -> Any:
    """The number or truth value that a text spells, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?[0-9.][-+0-9a-fA-Fxo._]*", text):
        with suppress(ValueError):
            return int(text, 0 if text[:2] in ("0o", "0x") else 10)
        with suppress(ValueError):
            return float(text)
    return str(text)


def interpreted(value: Any, path: KeyPath = (), config: Config | None = None) -> Any:
    """A value at a path of a config, with each `Literal` as plain text or as its value.

    Without the config, which tells what they are used for, the literals of vars remain.
    """
    if isinstance(value, Mapping):
        return {key: interpreted(item, (*path, key), config) for key, item in value.items()}
    if isinstance(value, list):
        # A swept key's choices stand where the key does.
        places = (path if path[:2] == _SWEPT else (*path, str(n)) for n in range(len(value)))
        return [interpreted(item, at, config) for item, at in zip(value, places, strict=True)]
    if not isinstance(value, Literal):
        return value
    if path[:2] == _SWEPT:
        path = tuple(tree.dotted(path[2:]).split("."))
    if _is_var(path) and config is None:
        return value
    return str(value) if _is_text(config or {}, path, value_of(value), ()) else value_of(value)


def swept(choice: Any, path: KeyPath, configs: Sequence[Config]) -> Any:
    """One of a sweep's values. That of a var stays as typed only if some config needs its text."""
    if not (_is_var(path) and isinstance(choice, str)):
        return choice
    value = value_of(choice)
    is_open = isinstance(literal(choice, value), Literal)
    return value if is_open and not any(_is_text(c, path, value, ()) for c in configs) else choice


def _is_var(path: KeyPath) -> bool:
    return path[:1] == ("vars",) or is_network_var(path)


def is_network_var(path: KeyPath) -> bool:
    return ("network", "vars") in (path[:2], path[1:3])


def needs_value(path: KeyPath, text: str, key: str) -> bool:
    """Whether `${key}` stands for a number or truth value in the text that a path holds."""
    if _is_expression(path):
        return not any(key in _REFERENCE.findall(quoted) for quoted in _QUOTED.findall(text))
    kinds = _kinds(path)
    return float in kinds or (str not in kinds and (int in kinds or bool in kinds))


def _is_text(config: Config, path: KeyPath, value: Any, seen: tuple[KeyPath, ...]) -> bool:
    if not _is_var(path):
        kinds = () if isinstance(value, bool) or _is_expression(path) else _kinds(path)
        if Block in kinds:  # The choice of a group's option.
            return True
        return str in kinds and float not in kinds and type(value) not in kinds
    if path in seen or len(seen) > tree.MAX_DEPTH:
        return False
    for place, text in _interpolations(config, ()):
        for key in _REFERENCE.findall(text):
            dots = len(key) - len(key.lstrip("."))
            named = (*(place[:-dots] if dots else ()), *re.findall(r"\w+", key))
            if not named or path[: len(named)] != named or needs_value(place, text, key):
                continue
            copy = (*place, *path[len(named) :])
            if not _is_whole(text) or _is_text(config, copy, value, (*seen, path)):
                return True
    return False


def _interpolations(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _interpolations(item, (*path, str(key)))
    elif isinstance(value, str) and "${" in value:
        yield path, value


def _is_whole(text: str) -> bool:
    return re.fullmatch(r"\$\{[^{}]*\}", text) is not None


def _is_expression(path: KeyPath) -> bool:
    return "nodes" in path[:-1] or "macros" in path[:-1]


def _kinds(path: KeyPath) -> tuple[Any, ...]:
    """What a key or its one item may be. Below a block, that is what any action takes."""
    places = (path, (*path, "0"))
    if known := tuple(kind for place in places for kind in kinds_at(place)):
        return known
    return tuple(k for action in ACTIONS.values() for p in places for k in kinds_at(p[1:], action))
