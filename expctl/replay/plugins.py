"""A stored run or sweep names the plugins that it had, and only the user loads them again."""

import shlex
from collections.abc import Iterable

from expctl.core.errors import Problem, Refusal
from expctl.core.plugins import Plugin, is_installed, plugin_files, plugins_in_use
from expctl.runs.records.stored import StoredRun


def recorded_plugins(run: StoredRun) -> list[Plugin]:
    """The plugins with which a run was last started or resumed."""
    return [
        Plugin(name, facts.get("sha256"), facts.get("path"), facts.get("version"))
        for name, facts in run.latest.get("plugins", {}).items()
    ]


def require_plugins(before: Iterable[Plugin]) -> None:
    """Refuse unless each plugin is here again, since a built-in could silently take its place.

    A file that has been renamed is known by its hash.
    """
    names, hashes = {p.name for p in plugin_files()}, {p.sha256 for p in plugin_files()}
    problems = []
    for plugin in before:
        if plugin.path is None and not is_installed(plugin.name):
            message = f"this was run with the package {plugin.name} {plugin.version}; install it"
            problems.append(Problem("plugins", message))
        elif plugin.path and plugin.sha256 not in hashes and plugin.name not in names:
            advice = f"if you trust it, add --plugin {shlex.quote(plugin.path)}"
            problems.append(Problem("--plugin", f"this was run with {plugin.name}; {advice}"))
    if problems:
        raise Refusal(problems)


def changed_plugins(before: Iterable[Plugin]) -> list[Plugin]:
    """The plugins whose code is now another. An installed one is known once a plan has used it."""
    now = {plugin.name: plugin.sha256 for plugin in plugins_in_use()}
    return [plugin for plugin in before if now.get(plugin.name) not in (None, plugin.sha256)]
