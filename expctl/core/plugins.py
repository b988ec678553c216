"""Tables of actions, formats, ops and the like, and the plugins that add to them.

A plugin is an installed package with entry points, or a file that the user has named.
"""

import hashlib
import json
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from expctl.core.errors import ExpctlError

T = TypeVar("T")

INHERITED = "EXPCTL_INHERITED_PLUGINS"
"""The variable by which a process hands its plugin files to the ranks and workers it starts."""


@dataclass(frozen=True)
class Plugin:
    """Code from outside, as a run's provenance records it."""

    name: str
    """The name of the file, or of the installed package."""
    sha256: str
    """The hash of the file, or of all of the package's Python files."""
    path: str | None = None
    """The file's absolute path; None for an installed package."""
    version: str | None = None


_BY_MODULE: dict[str, Plugin] = {}
"""The plugins in use, by the name of their top-level module."""
_ADDED: defaultdict[str, dict[str, Any]] = defaultdict(dict)
"""By entry-point group, what plugin files have added."""
_LISTED: set[str] = set()


class Registry(Mapping[str, T]):
    """Name to object, for one entry-point group. A plugin's name hides a built-in one.

    An object is imported only when it is asked for, which keeps start-up short.
    """

    def __init__(self, group: str, built_in: Mapping[str, str]) -> None:
        """`built_in` maps names to `module:attribute`, as an entry point does."""
        self._group = group
        self._built_in = {
            name: metadata.EntryPoint(name, target, group) for name, target in built_in.items()
        }

    @cached_property
    def _installed(self) -> dict[str, metadata.EntryPoint]:
        return {entry.name: entry for entry in metadata.entry_points(group=self._group)}

    def __getitem__(self, name: str) -> T:
        found: T
        if name in _ADDED[self._group]:
            found = _ADDED[self._group][name]
        elif entry := self._installed.get(name):
            found = _load(entry)
        else:
            found = self._built_in[name].load()
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in _ADDED[self._group] or name in self._installed

    def get(self, name: str, default: Any = None) -> Any:
        """Without an exception for a missing name, because every node of a graph asks."""
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        _LISTED.add(self._group)
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def _names(self) -> dict[str, Any]:
        """The plugins' names come first, so that a plugin's format keeps its suffixes."""
        return {**_ADDED[self._group], **self._installed, **self._built_in}


def _load(entry: metadata.EntryPoint) -> Any:
    package, top = entry.dist.name if entry.dist else entry.module, entry.module.partition(".")[0]
    try:
        loaded = entry.load()
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()
        raise ExpctlError(f"the plugin {package} cannot load {entry.value}: {cause}") from error
    if top not in _BY_MODULE:
        version = entry.dist.version if entry.dist else None
        _BY_MODULE[top] = Plugin(package, _source_hash(top), version=version)
    return loaded


def _source_hash(module: str) -> str:
    folders = getattr(sys.modules[module], "__path__", ())
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    digest = hashlib.sha256()
    for file in files or map(Path, filter(None, [sys.modules[module].__file__])):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def note_file(module: str, plugin: Plugin) -> None:
    """Count a file among the plugins in use, as the module of this name."""
    _BY_MODULE[module] = plugin


def forget_file(module: str) -> None:
    """Undo `note_file`, for a file that could not be loaded."""
    del _BY_MODULE[module]


def add(group: str, name: str, definition: object) -> None:
    """Put what a plugin file defines into the `Registry` of a group."""
    _ADDED[group][name] = definition


def is_listed(group: str) -> bool:
    """Whether all of a group's names have been asked for, as they are to make config keys."""
    return group in _LISTED


def plugins_in_use() -> list[Plugin]:
    """The plugin files that are loaded, and the installed plugins that have been imported."""
    return list({plugin.name: plugin for plugin in _BY_MODULE.values()}.values())


def plugin_files() -> list[Plugin]:
    return [plugin for plugin in plugins_in_use() if plugin.path]


def plugin_hashes() -> dict[str, str]:
    """The hash of each loaded plugin file by its path, for another process to load it too."""
    return {plugin.path: plugin.sha256 for plugin in plugins_in_use() if plugin.path}


def plugin_environment() -> dict[str, str]:
    """The variables with which a child process loads this one's plugin files."""
    return {INHERITED: json.dumps(files)} if (files := plugin_hashes()) else {}


def provider(module: str) -> str | None:
    """The name of the plugin or script that a module belongs to; None for expctl's own."""
    top = module.partition(".")[0]
    return _BY_MODULE[top].name if top in _BY_MODULE else None if top == "expctl" else top


def code_hash(module: str) -> str | None:
    """The hash of the plugin that a module belongs to, if any."""
    plugin = _BY_MODULE.get(module.partition(".")[0])
    return plugin.sha256 if plugin else None


def is_installed(package: str) -> bool:
    return any(True for _ in metadata.distributions(name=package))


@contextmanager
def naming_plugins() -> Iterator[None]:
    """Turn an exception that passed through a plugin's code into an error that says where."""
    try:
        yield
    except (ExpctlError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if plugin := _BY_MODULE.get(frame.f_globals.get("__name__", "").partition(".")[0]):
                code = frame.f_code
                place = f"{Path(code.co_filename).name}:{line}, in {code.co_name}"
                cause = "".join(traceback.format_exception_only(error)).strip()
                raise ExpctlError(f"the plugin {plugin.name} failed at {place}: {cause}") from error
        raise
