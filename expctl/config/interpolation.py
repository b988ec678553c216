"""`${...}` in OmegaConf's grammar, evaluated with a limit on growth and in two stages.

Freezing resolves what follows from the config alone. Folders and environment variables are
resolved only for a plan, so that a stored config can move and holds no secret.
"""

import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from expctl.config import tree
from expctl.config.hydra.grammar import evaluate_interpolation
from expctl.config.literals import is_network_var, needs_value, value_of
from expctl.config.overrides import key_path
from expctl.config.schema import Experiment
from expctl.config.tree import ABSENT, Config, KeyPath
from expctl.core.errors import Problem, Refusal, suggestion

FOLDERS = ("run_dir", "config_dir", "bundled_data")
MAX_LENGTH = 20_000

_ENVIRONMENT_DEFAULT = re.compile(r"(\$\{oc\.env:\w+,\s*)([-+.\d][-+.\w]*|true|false)\s*\}")
"""A default of `oc.env` is text, but without quotes the grammar would read 1.10 as 1.1."""


class _Unresolved(Exception):
    """A value cannot be known, or not yet."""


class _Resolver:
    """Evaluates the interpolations of one config, each once."""

    def __init__(self, config: Mapping[str, Any], folders: Mapping[str, str] | None) -> None:
        """A value that needs `folders` or the environment stays unresolved if `folders` is None."""
        self._config = config
        self._folders = folders
        self._known: dict[KeyPath, Any] = {}
        self._open: set[KeyPath] = set()
        self._size = 0

    def walk(self, value: Any, path: KeyPath, leaf: Callable[[str, KeyPath], Any]) -> Any:
        if isinstance(value, Mapping):
            return {key: self.walk(item, (*path, key), leaf) for key, item in value.items()}
        if isinstance(value, list):
            return [self.walk(item, (*path, str(n)), leaf) for n, item in enumerate(value)]
        return leaf(value, path) if isinstance(value, str) else value

    def text(self, text: str, path: KeyPath) -> Any:
        if text == "???":
            raise _Unresolved(f"needs a value; give {tree.dotted(path)}=...")
        if "${" not in text:
            return text
        if path in self._open:
            raise _Unresolved("is part of a circle of interpolations")
        if len(self._open) >= tree.MAX_DEPTH:
            raise Refusal.of(tree.dotted(path), f"the interpolation {tree.TOO_DEEP}")
        if path not in self._known:
            self._open.add(path)
            try:
                self._known[path] = self._evaluate(text, path)
            except _Unresolved as error:
                self._known[path] = error
            finally:
                self._open.remove(path)
        if isinstance(known := self._known[path], _Unresolved):
            raise _Unresolved(*known.args)
        return known

    def _evaluate(self, text: str, path: KeyPath) -> Any:
        if len(text) > MAX_LENGTH:
            raise _Unresolved(f"a value that holds ${{...}} has at most {MAX_LENGTH:,} characters")

        def referenced(key: str) -> Any:
            found = self._reference(key, path)
            is_value = isinstance(found, str) and not isinstance(value_of(found), str)
            return value_of(found) if is_value and needs_value(path, text, key) else found

        quoted = _ENVIRONMENT_DEFAULT.sub(r"\1'\2'}", text)
        try:
            return evaluate_interpolation(quoted, referenced, partial(self._call, origin=path))
        except (GrammarParseError, RecursionError):
            raise _Unresolved(f"{text[:80]!r} is not a valid interpolation") from None
        except OmegaConfBaseException as error:
            raise _Unresolved(str(error).splitlines()[0]) from None

    def _reference(self, key: str, origin: KeyPath, default: Any = ABSENT) -> Any:
        dots = len(key) - len(key.lstrip("."))
        path = (*(origin[:-dots] if dots else ()), *key_path(key[dots:]))
        if tree.dotted(path) in FOLDERS:
            if self._folders is None or path[0] not in self._folders:
                raise _Unresolved(f"cannot depend on ${{{path[0]}}}")
            return self._folders[path[0]]
        value: Any = self._config
        for depth, step in enumerate(path):
            parent = self.text(value, path[:depth]) if isinstance(value, str) else value
            if (value := tree.child(parent, step)) is ABSENT:
                if default is not ABSENT:
                    return default
                others = [*parent, *FOLDERS] if isinstance(parent, Mapping) else []
                raise _Unresolved(f"${{{key}}} names no key{suggestion(step, others)}")
        self._charge(value, origin)
        return self._charge(self.walk(value, path, self.text), origin)

    def _charge(self, value: Any, origin: KeyPath) -> Any:
        try:
            self._size += tree.size_of(value, len(origin))
        except ValueError as error:
            raise Refusal.of(tree.dotted(origin), str(error)) from None
        if self._size > 2 * tree.MAX_SIZE:  # a value is charged before and after it is resolved
            raise Refusal.of(tree.dotted(origin), tree.TOO_LARGE)
        return value

    def _call(self, name: str, arguments: tuple[Any, ...], origin: KeyPath) -> Any:
        if name == "oc.select" and arguments:
            return self._reference(str(arguments[0]), origin, [*arguments, None][1])
        if name in ("oc.dict.keys", "oc.dict.values") and arguments:
            mapping = self._reference(str(arguments[0]), origin)
            if not isinstance(mapping, dict):
                raise _Unresolved(f"{name} needs a mapping")
            return list(mapping if name == "oc.dict.keys" else mapping.values())
        if name == "oc.env" and self._folders is None:
            raise _Unresolved("is read from the environment")
        if name == "oc.env" and len(arguments) == 1 and str(arguments[0]) not in os.environ:
            raise _Unresolved(f"the environment variable {arguments[0]} is not set")
        if name in ("oc.create", "now", "hydra") or not OmegaConf.has_resolver(name):
            known = "oc.env, oc.select, oc.decode, oc.dict.keys, oc.dict.values, now and hydra"
            raise _Unresolved(f"${{{name}:...}} cannot be resolved; there are {known}")
        references = ",".join(f"${{arguments.{n}}}" for n in range(len(arguments)))
        call = OmegaConf.create({"arguments": list(arguments), "": f"${{{name}:{references}}}"})
        resolved: Any = OmegaConf.to_container(call, resolve=True)
        return self._charge(resolved[""], origin)


def settle(config: Config, now: datetime, hydra: Config) -> Config:
    """Fill in `${now:...}` and `${hydra:...}`, which would differ the next time."""

    def moment(match: re.Match[str]) -> str:
        if match[1] == "now":
            return now.strftime(match[2])
        value = tree.at(hydra, match[2].strip().split("."))
        return match[0] if value is ABSENT else str(value)

    def settled(text: str, _path: KeyPath) -> str:
        return re.sub(r"(?<!\\)\$\{(now|hydra):([^${}]*)\}", moment, text)

    result: Config = _Resolver(config, None).walk(config, (), settled)
    return result


def freeze(config: Config) -> Config:
    """Resolve all that needs no folder and no environment."""
    resolver = _Resolver(_with_defaults(config), None)

    def frozen(text: str, path: KeyPath) -> Any:
        try:
            value = resolver.text(text, path)
        except _Unresolved:
            return text
        return text if "${" in str(value) else value

    result: Config = resolver.walk(config, (), frozen)
    return result


def resolve(
    config: Mapping[str, Any], folders: Mapping[str, str]
) -> tuple[Config, dict[KeyPath, Problem]]:
    """Resolve everything. A value that cannot be resolved stays as written, and is a problem."""
    resolver = _Resolver(_with_defaults(config), folders)
    problems = {}

    def resolved(text: str, path: KeyPath) -> Any:
        try:
            value = resolver.text(text, path)
        except _Unresolved as error:
            problems[path] = Problem(tree.dotted(path), str(error))
            return text
        return value_of(value) if isinstance(value, str) and is_network_var(path) else value

    return tree.copied(resolver.walk(config, (), resolved)), problems


def _with_defaults(config: Mapping[str, Any]) -> Config:
    """The config with the top-level defaults, so that `${seed}` works even if it is not set."""
    fields = Experiment.model_fields.items()
    simple = {key: f.default for key, f in fields if isinstance(f.default, int | str)}
    return {**simple, **config}
