"""Loading the plugin files that the user names. Nothing that is stored ever names one to load."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from expctl.core import plugins
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.plugins import Plugin
from expctl.plugin import Action, Encoder, Format, Metric, Optimizer

_FLAG = "--plugin"
_WORD_BREAK = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_GROUPS: dict[type, str] = {
    Action: "expctl.actions",
    Encoder: "expctl.encoders",
    Format: "expctl.formats",
    Metric: "expctl.metrics",
    Optimizer: "expctl.optimizers",
}
"""The entry-point group of each kind of class. Ops, layers and lowerings register themselves."""
_WITH_KEYS = (Encoder, Format, Optimizer)
"""The kinds whose keys become part of a config's sections, when those are first imported."""


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file, and add what it defines to expctl for the rest of this process.

    A class is known by its name in snake case, as `JsonLines` is by `json_lines`.
    """
    _load(Path(path).expanduser(), None)


def load_as_before(files: Mapping[str, str]) -> None:
    """Load another process's plugin files, which must still have these hashes."""
    for path, sha256 in files.items():
        _load(Path(path), sha256)


def _load(file: Path, expected: str | None) -> None:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise Refusal.of(_FLAG, f"cannot read {file}: {error.strerror}") from error
    plugin = Plugin(file.name, hashlib.sha256(source).hexdigest(), str(file.absolute()))
    if expected not in (None, plugin.sha256):
        raise Refusal.of(_FLAG, f"{file} has changed since the command began")
    for other in plugins.plugin_files():
        if other.name == plugin.name and other.sha256 != plugin.sha256:
            raise Refusal.of(_FLAG, f"another {file.name} is loaded already, from {other.path}")
        if other.name == plugin.name:
            return
    module = ModuleType(f"expctl_plugin_{plugin.sha256[:16]}")
    module.__file__, sys.modules[module.__name__] = plugin.path, module
    plugins.note_file(module.__name__, plugin)
    try:
        with plugins.naming_plugins():
            exec(compile(source, str(plugin.path), "exec"), vars(module))
        _add_classes(module, plugin)
    except (SyntaxError, ExpctlError) as error:
        plugins.forget_file(module.__name__)
        raise Refusal.of(_FLAG, str(error)) from error


def _add_classes(module: ModuleType, plugin: Plugin) -> None:
    classes = [
        (name, defined)
        for name, defined in inspect.getmembers(module, inspect.isclass)
        if defined.__module__ == module.__name__ and not name.startswith("_")
    ]
    for name, defined in classes:
        for kind, group in _GROUPS.items():
            if not issubclass(defined, kind):
                continue
            if lacking := sorted(getattr(defined, "__abstractmethods__", ())):
                hint = f"define it, or call a base class _{name}"
                raise ExpctlError(f"{name} in {plugin.name} lacks {lacking[0]}; {hint}")
            if kind in _WITH_KEYS and plugins.is_listed(group):
                hint = "load it before any other use of expctl, and import only expctl.plugin in it"
                raise ExpctlError(f"{plugin.name} is too late to add {name}; {hint}")
            plugins.add(group, _WORD_BREAK.sub("_", name).lower(), defined)
