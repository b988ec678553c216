"""Where and with what config a stored run was started."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from expctl.config.overrides import Override, apply_overrides, parse_override
from expctl.config.tree import Config
from expctl.config.yaml_files import read_yaml
from expctl.core.errors import Refusal
from expctl.parallel.launcher import launched_as
from expctl.plan.plan import Plan
from expctl.replay.migration import migrated
from expctl.runs.records.folder import CONFIG
from expctl.runs.records.provenance import machine
from expctl.runs.records.stored import StoredRun

_PATH_KEY = re.compile(r"path|file|from|model$|^stderr$|^run_dir$|^save$|^load$")


def names_path(key: Sequence[str]) -> bool:
    """Whether a config key holds a path, and not a node's name or a label that looks like one."""
    if "init_from" in key[:-1]:
        return tuple(key[-2:]) == ("init_from", "path")
    return key[0] != "vars" and "nodes" not in key and any(map(_PATH_KEY.search, key[-3:]))


def near(folder: Path, home: Path) -> Path:
    """The folder as a relative path, if that is right both here and in the user's `home`."""
    return folder.relative_to(home) if home == Path.cwd() and home in folder.parents else folder


def stored_config(run: StoredRun, overrides: Sequence[str]) -> Config:
    """The folder's config with these changes, whose paths are relative to the current folder."""
    moves = any(place != Path.cwd() for place, _ in run.origins()[:1])
    changes = [parse_override(text) for text in overrides]
    changes = [_anchored(change) if moves else change for change in changes]
    return apply_overrides(up_to_date(run, read_yaml(run.folder / CONFIG)), changes)


def up_to_date(run: StoredRun, config: Config) -> Config:
    """A config of the run, with the keys that mean today what it meant then."""
    if run.provenance["format"] > 1:
        return config
    folder, (working_dir, config_dir) = run.folder.resolve(), run.origins()[0]
    with chdir(working_dir):
        return migrated(config, config_dir, folder)


def _anchored(change: Override) -> Override:
    value = change.value
    if names_path(change.path) and isinstance(value, str) and not re.match(r"[$~]|best:|-$", value):
        return replace(change, value=str(Path(value).absolute()))
    return change


@contextmanager
def at_origin(run: StoredRun, plan_in: Callable[[Path], Plan]) -> Iterator[Plan]:
    """Work in the first of the run's likely working folders in which it can be planned.

    `plan_in` is called there with the `${config_dir}` to try.
    """
    refusals = []
    for working_dir, config_dir in run.origins():
        with chdir(working_dir):
            try:
                plan = plan_in(config_dir)
            except Refusal as refusal:
                refusals.append((not config_dir.is_dir(), len(refusal.problems), refusal))
                continue
            yield plan
            return
    raise min(refusals, key=lambda each: each[:2])[2]


def as_placed(plan: Plan, run: StoredRun, overrides: Sequence[str]) -> Plan:
    """The plan on as many ranks as before, and on a like host with as many threads.

    Both change bits. The config's `ranks` may have lost to a launcher's, so only a change counts.
    """
    facts = run.latest
    ranks, hardware = facts.get("ranks", 1), facts["hardware"]
    changes = {}
    asked = any(parse_override(text).path == ("ranks",) for text in overrides)
    asked = asked or plan.config.get("ranks") != run.provenance["config"].get("ranks")
    own = (plan.settings.ranks or 1) if asked else ranks
    now = place[1] if (place := launched_as()) else own
    if now != (plan.settings.ranks or 1):
        changes["ranks"] = now
    alike = now == ranks and hardware.get("cores") == machine()["cores"]
    if alike and "cpu_threads" not in plan.config and hardware.get("threads"):
        changes["cpu_threads"] = hardware["threads"]
    return plan.with_settings(**changes)
