"""What is left of a run that was stopped."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from expctl.actions.base import Command
from expctl.core.errors import Refusal
from expctl.plan.plan import Plan, make_plan
from expctl.replay.origin import as_placed, at_origin, near, stored_config, up_to_date
from expctl.replay.plugins import changed_plugins, recorded_plugins, require_plugins
from expctl.runs.monitor import Result
from expctl.runs.records.stored import StoredRun

log = logging.getLogger(__name__)


@contextmanager
def resuming(run: StoredRun, overrides: Sequence[str] = ()) -> Iterator[tuple[Plan, list[Result]]]:
    """The run's plan, and the results to give `run_plan` as `earlier` within the block."""
    if run.status == "running":
        raise Refusal.of(str(run.folder), "is in use by a run that is still going")
    if any(text.startswith("run_dir=") for text in overrides):
        raise Refusal.of("run_dir", "a run resumes in its own folder; move the folder first")
    require_plugins(plugins := recorded_plugins(run))
    config, folder, home = stored_config(run, overrides), run.folder.resolve(), Path.cwd()
    with at_origin(run, lambda place: make_plan(config, place, near(folder, home))) as plan:
        for name in (plugin.name for plugin in changed_plugins(plugins)):
            log.warning("%s has changed since this run began; provenance.json has both", name)
        results = run.results_in(plan.run_dir)
        yield as_placed(plan, run, overrides), _still_valid(results, plan, run)


def _still_valid(results: list[Result], plan: Plan, run: StoredRun) -> list[Result]:
    """The results up to the first command that the config now describes otherwise."""
    before = plan.commands
    if plan.config != (stored := up_to_date(run, run.provenance["config"])):
        try:
            before = make_plan(stored, plan.config_dir, plan.run_dir, to_run=False).commands
        except Refusal:
            before = ()
    kept: list[Result] = []
    for index, (entry, command) in enumerate(zip(results, plan.commands, strict=False)):
        if (entry["command"], entry["action"]) != (command.name, command.action_name):
            break
        if index >= len(before) or not _same_work(before[index], command):
            return [*kept, entry | {"status": "interrupted"}]
        kept.append(entry)
    return kept


def _same_work(old: Command, new: Command) -> bool:
    arithmetic = {"seed": old.settings.seed, "precision": old.settings.precision}
    return (
        replace(old, settings=new.settings) == new
        and new.settings.model_copy(update=arithmetic) == new.settings
    )
