"""A stored run or sweep names the plugins that it had, and only the user loads them again."""

import logging
import shlex
from collections.abc import Iterable

from expctl.core.errors import Problem, Refusal
from expctl.core.plugins import Plugin, is_installed, plugin_files
from expctl.runs.records.stored import StoredRun

log = logging.getLogger(__name__)


def recorded_plugins(run: StoredRun) -> list[Plugin]:
    """The plugins with which a run was last started or resumed."""
    return [
        Plugin(name, facts.get("sha256"), facts.get("path"), facts.get("version"))
        for name, facts in run.latest.get("plugins", {}).items()
    ]


def require_plugins(before: Iterable[Plugin]) -> list[Plugin]:
    """Refuse unless each plugin file is loaded again, and give those whose code has changed.

    A file that has been renamed is known by its hash.
    """
    names, hashes = {p.name for p in plugin_files()}, {p.sha256 for p in plugin_files()}
    changed, problems = [], []
    for plugin in before:
        if plugin.path is None:
            if not is_installed(plugin.name):
                log.warning("the plugin %s %s is no longer installed", plugin.name, plugin.version)
        elif plugin.sha256 not in hashes and plugin.name in names:
            changed.append(plugin)
        elif plugin.sha256 not in hashes:
            advice = f"if you trust it, add --plugin {shlex.quote(plugin.path)}"
            problems.append(Problem("--plugin", f"this was run with {plugin.name}; {advice}"))
    if problems:
        raise Refusal(problems)
    return changed
