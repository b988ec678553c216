"""`key=value` arguments: Hydra's grammar, and plain text wherever that grammar gives up."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hydra.core.override_parser import types as grammar
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from expctl.config import tree
from expctl.config.literals import Literal, interpreted, literal
from expctl.config.merge import displaced, holds_names, merged
from expctl.config.new_names import mistyped_vars, unused_names
from expctl.config.schema import kinds_at
from expctl.config.tree import ABSENT, Config, KeyPath
from expctl.core.errors import Problem, Refusal

log = logging.getLogger(__name__)

_ARGUMENT = re.compile(r"(~|\+{0,2})\s*([^=]+?)\s*(?:=(.*))?", re.DOTALL)
_TOKEN = re.compile(r"""\\.|(?<!\w)'[^']*'|(?<!\w)"[^"]*"|.""", re.DOTALL)
_DOTTED_NAMES = (("sweep", "params"), ("hydra", "sweeper", "params"))
_NEEDS_MULTIRUN = "several values make a sweep; add -m, or write [a,b] for a list"


@dataclass(frozen=True)
class Override:
    """One change to a key, or the choice of a group's option."""

    key: str
    value: Any = None
    prefix: str = ""
    """`~` deletes. `+` and `++` are Hydra's ways to add, which only a group ever needs."""

    @property
    def path(self) -> KeyPath:
        return key_path(self.key)


def key_path(key: str) -> KeyPath:
    path = tuple(re.sub(r"\[(\d+)\]", r".\1", key).split("."))
    for parent in _DOTTED_NAMES:
        if path[: len(parent)] == parent and len(path) > len(parent):
            return (*parent, tree.dotted(path[len(parent) :]))
    return path


def split_argument(argument: str) -> tuple[str, str, str]:
    """The prefix, the key and the text of the value."""
    match = _ARGUMENT.fullmatch(argument)
    if not match or (match[3] is None and match[1] != "~"):
        raise Refusal.of(argument, "is not of the form key=value")
    if "" in (path := key_path(match[2])) or len(path) > tree.MAX_DEPTH:
        raise Refusal.of(argument, "does not begin with a dotted key")
    return match[1], match[2], match[3] or ""


def parse_override(argument: str) -> Override:
    """One argument of a single run."""
    prefix, key, text = split_argument(argument)
    if is_sweep(argument) and not _may_hold_commas(key, text):
        raise Refusal.of(key, _NEEDS_MULTIRUN)
    return Override(key, parse_value(key, text), prefix)


def is_sweep(argument: str) -> bool:
    """Whether the argument gives several values under `-m`."""
    _, key, text = split_argument(argument)
    if key_path(key)[:-1] in _DOTTED_NAMES:
        return False
    parsed = by_hydra(text)
    return parsed.is_sweep_override() if parsed else len(split_outside_brackets(text)) > 1


def _may_hold_commas(key: str, text: str) -> bool:
    """Whether commas are part of a value, as of a path. Between numbers they mean a sweep."""
    parts = split_outside_brackets(text)
    numbers = all(isinstance(parse_value(key, part), int | float | Literal) for part in parts)
    return len(parts) > 1 and not numbers


def parse_value(key: str, text: str) -> Any:
    try:
        value = interpreted(_value(text, 0), key_path(key))
    except ValueError as error:
        raise Refusal.of(key, str(error)) from None
    typed_as_text = isinstance(value, int | float) and kinds_at(key_path(key)) == (str,)
    return text.strip() if typed_as_text else value


def _value(text: str, depth: int) -> Any:
    if depth > tree.MAX_DEPTH:
        raise ValueError(tree.TOO_DEEP)
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "{}") and _is_balanced(text[1:-1]):
        parts = [part for part in split_outside_brackets(text[1:-1]) if part.strip()]
        if text[0] == "[":
            return [_value(part, depth + 1) for part in parts]
        if all(":" in part for part in parts):
            pairs = (part.split(":", 1) for part in parts)
            return {key.strip().strip("'\""): _value(value, depth + 1) for key, value in pairs}
    parsed = by_hydra(text)
    return literal(text, parsed.value()) if parsed and not parsed.is_sweep_override() else text


@lru_cache(maxsize=256)
def by_hydra(text: str) -> grammar.Override | None:
    """What Hydra's grammar makes of a value, if anything."""
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, RecursionError):
        return None


def _depths(text: str) -> Iterator[tuple[int, str, int]]:
    """The position of each character or quoted string, and how many brackets are open after it."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        yield token.start(), token[0], depth


def _is_balanced(text: str) -> bool:
    return all(depth >= 0 for _, _, depth in _depths(text))


def split_outside_brackets(text: str) -> list[str]:
    commas = [place for place, token, depth in _depths(text) if token == "," and depth == 0]
    return [text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(text)], strict=True)]


def apply_overrides(config: Config, overrides: Sequence[Override]) -> Config:
    """The config with these keys set. Together they are one layer of precedence."""
    result: Config = tree.copied(config)
    problems = []
    given: dict[KeyPath, list[str]] = {}
    for override in overrides:
        try:
            _apply(result, override)
        except ValueError as error:
            problems.append(Problem(override.key, str(error)))
        if override.value is not None and override.prefix != "~":
            for depth, key in enumerate(override.path):
                given.setdefault(override.path[:depth], []).append(key)
    paths = [override.path for override in overrides if not override.prefix]
    problems += mistyped_vars(config, result, paths)
    if problems:
        raise Refusal(problems)
    for warning in unused_names(config, result, paths):
        log.warning("%s: %s", warning.key, warning.message)
    for path, keys in given.items():
        if isinstance(mapping := tree.at(result, path), dict):
            for key in displaced(path, keys):
                mapping.pop(key, None)
    plain: Config = interpreted(result, (), result)
    return plain


def _apply(config: Config, override: Override) -> None:
    *parents, last = path = override.path
    if override.prefix == "~" and tree.at(config, path) is ABSENT:
        raise ValueError("cannot be deleted, for it is not set")
    parent: Any = config
    for key in parents:
        inner = _followed(config, tree.child(parent, key))
        parent[_subscript(parent, key)] = inner = inner if isinstance(inner, dict | list) else {}
        parent = inner
    old = tree.child(parent, last)
    removes_name = override.value is None and old is not ABSENT and holds_names(tuple(parents))
    if override.prefix == "~" or removes_name:
        del parent[_subscript(parent, last)]
    else:
        parent[_subscript(parent, last)] = tree.copied(merged(old, override.value, path))


def _followed(config: Config, value: Any) -> Any:
    """A copy of what `${a.b}` stands for, so that one key within it can be changed."""
    reference = re.fullmatch(r"\$\{([\w.]+)\}", value) if isinstance(value, str) else None
    return tree.copied(tree.at(config, reference[1].split("."))) if reference else value


def _subscript(parent: Any, key: str) -> str | int:
    if not isinstance(parent, list):
        return key
    if tree.child(parent, key) is ABSENT:
        raise ValueError(f"{key} is not a position in this list of {len(parent)}, counted from 0")
    return int(key)
