"""Walks a plan: its commands in order, on the ranks that each is for."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from expctl import backends
from expctl.actions.base import Command
from expctl.actions.context.job import Job
from expctl.backends.advice import explained_errors
from expctl.config.yaml_files import dump_yaml
from expctl.core.errors import Problem, Refusal
from expctl.core.plugins import naming_plugins, plugins_in_use
from expctl.core.signals import stop_signals
from expctl.core.timing import spending, take_profile
from expctl.parallel.communicator import Communicator
from expctl.plan.outlines import check_commands, files_read
from expctl.plan.plan import Plan, make_plan
from expctl.runs.display import markers
from expctl.runs.display.log import RunLog, run_log, stderr_path
from expctl.runs.display.screen import open_screen
from expctl.runs.ending import RunEnding
from expctl.runs.monitor import Monitor, Monitors, Result
from expctl.runs.records import provenance
from expctl.runs.records.notes import Notes
from expctl.runs.records.run_records import RunRecords, RunStart, keeping_records
from expctl.runs.records.witness import witnessed
from expctl.training.checkpoints.files import Checkpoints

log = logging.getLogger(__name__)


def run_plan(
    plan: Plan,
    communicator: Communicator | None = None,
    *,
    quiet: bool = False,
    monitor: Monitor | None = None,
    earlier: Sequence[Result] | None = None,
    notes: Notes | None = None,
) -> list[Result]:
    """Run every command and give their results. All ranks call this.

    However the run ends, its folder says so; then the error, or `Interrupted`, is raised for
    the caller to show. A `Refusal` leaves no folder.

    `quiet` writes to the logs only. `monitor` is told all that rank 0's own monitors are told,
    after them, and can end the run by raising `Stopped`. `earlier` resumes the run: it is the
    `results` of the folder's results.json, and the completed commands in it are skipped.
    `notes` are added to the folder's.
    """
    ranks = communicator or Communicator()
    if (folder := ranks.broadcast(plan.run_dir)) != plan.run_dir:
        plan = make_plan(plan.config, plan.config_dir, folder)
    run, settings = _Run(plan, ranks, earlier), plan.settings
    shown = ranks.is_main and not quiet
    began = time.monotonic()
    take_profile()
    with (
        stop_signals(),
        run_log(timestamping=settings.timestamping, verbose=settings.trace_level > 0) as rank_log,
        open_screen(rank_log, run.count, settings, shown) as screen,
        ExitStack() as held,
    ):
        with spending("starting"):
            records = run.start(rank_log, held, began, notes or Notes())
        ending = RunEnding(settings, began, records, screen)
        tracer = markers.ProgressTracer(run.count) if shown and settings.progress_tracing else None
        watchers = [records.recorder, screen.monitor, tracer, monitor] if records else []
        with ending.recorded(), ranks.sharing_faults(), naming_plugins(), explained_errors():
            run.walk(records, Monitors(ending, run.count, *watchers))
    return run.results


class _Run:
    """One rank's way through a plan, with the results so far."""

    def __init__(self, plan: Plan, ranks: Communicator, earlier: Sequence[Result] | None) -> None:
        self.plan = plan
        self.ranks = ranks
        self.resumed = earlier is not None
        self.results = [entry for entry in earlier or () if entry.get("status") == "completed"]
        done = len(self.results)
        self.commands = list(plan.commands[done:])
        """The commands that have yet to run."""
        self._begun = [entry for entry in (earlier or ())[done : done + 1] if "epochs" in entry]
        if self._begun:
            self.commands[0] = _continuing(self.commands[0])
        skipped = sum(command.epochs for command in plan.commands[:done])
        planned = [command.epochs for command in self.commands if command.trains]
        self.count = markers.EpochCount(planned, skipped)
        self._waits = any(outline.waits for outline in plan.outlines[done:])

    def start(
        self, rank_log: RunLog, held: ExitStack, began: float, notes: Notes
    ) -> RunRecords | None:
        """Check the devices, take the folder and begin the log."""
        plan, records = self.plan, None
        with self._together():
            if self.ranks.is_main and plan.settings.done_file:
                markers.remove_done_file(plan.settings.done_file)
        with self._together():
            platform = self._platform()
        start = self._describe(platform, began)
        with self._together():
            if self.ranks.is_main:
                records = held.enter_context(keeping_records(start, notes))
        with self._together():
            own = plan.run_dir / "logs" / f"rank{self.ranks.rank}.log"
            rank_log.keep_in(own, self._stderr_file(), resumed=self.resumed)
        held.enter_context(witnessed(plan.run_dir, self.ranks, rank_log.screen))
        markers.announce_run(plan.run_dir, platform, start.config_text)
        trainings = [command for command in plan.commands if command.action.trains]
        markers.announce_training([(c.name, c.model_path, c.epochs) for c in trainings])
        _warn(plan.warnings)
        if self.ranks.launched and plan.settings.ranks not in (None, self.ranks.size):
            log.warning("ranks: the launcher started %d, and that holds", self.ranks.size)
        for entry in self.results:
            log.info("Skipping %s (%s), which has finished.", entry["command"], entry["action"])
        return records

    def walk(self, records: RunRecords | None, monitor: Monitor) -> None:
        while self.commands:
            with self._together():
                if records and self.results:
                    self._check_again(records.inputs.changed())
            command = self.commands.pop(0)
            with markers.marking(command.name, command.action_name, trains=command.action.trains):
                monitor.command_began(command.name, command.action_name)
                result = self._perform(command, monitor)
                if (details := result.pop("details", None)) and records:
                    records.keep_details(len(self.results), details)
                self.results.append(self.ranks.broadcast(result))
                self.ranks.barrier()
                monitor.command_ended(self.results[-1])

    def _perform(self, command: Command, monitor: Monitor) -> Result:
        start, result = time.monotonic(), {}
        if command.action.all_ranks or self.ranks.is_main:
            ranks = self.ranks if command.action.all_ranks else Communicator()
            given = command.action.run(Job(command, self.results, ranks, monitor))
            result = given if isinstance(given, dict) else given.as_json()
        names = {"command": command.name, "action": command.action_name}
        return names | {"status": "completed", "seconds": time.monotonic() - start} | result

    def _check_again(self, changed: Sequence[str]) -> None:
        """Check the remaining commands against what has been made, or changed, since the plan."""
        if not (self._waits or changed):
            return
        outlines = check_commands(self.commands, self.results)
        self._waits = any(outline.waits for outline in outlines)
        _warn([warning for outline in outlines for warning in outline.warnings])
        advice = f"`expctl resume {self.plan.run_dir}` goes on with what it holds now"
        problems = [problem for outline in outlines for problem in outline.problems]
        problems += [
            Problem(key, f"{path} changed during the run; {advice}")
            for key, path in files_read(outlines).items()
            if path in changed
        ]
        if problems:
            raise Refusal(problems)

    @contextmanager
    def _together(self) -> Iterator[None]:
        """If any rank is refused in the block, all are."""
        problems: tuple[Problem, ...] = ()
        try:
            yield
        except Refusal as refusal:
            problems = refusal.problems
        if found := [problem for own in self.ranks.gather_all(problems) for problem in own]:
            raise Refusal(found)

    def _platform(self) -> dict[str, Any]:
        hardware, versions = provenance.machine(), dict(provenance.versions())
        if any(command.action.computes for command in self.commands):
            hardware |= asdict(backends.start(self.plan.settings, self.ranks))
            versions["tensorflow"] = hardware.pop("tensorflow")
        platform = {"versions": versions, "hardware": hardware, "ranks": self.ranks.size}
        plugins = {
            plugin.name: {
                key: fact for key, fact in asdict(plugin).items() if fact and key != "name"
            }
            for plugin in plugins_in_use()
        }
        return platform | {"plugins": plugins} if plugins else platform

    def _describe(self, platform: dict[str, Any], began: float) -> RunStart:
        plan = self.plan
        return RunStart(
            folder=plan.run_dir,
            name=plan.settings.name,
            seed=plan.settings.seed,
            began=began,
            config=plan.config,
            config_text=dump_yaml(plan.config),
            config_dir=plan.config_dir,
            reads=plan.reads,
            listings=plan.listings,
            writes=plan.writes,
            platform=platform,
            kept=[*self.results, *self._begun] if self.resumed else None,
        )

    def _stderr_file(self) -> Path | None:
        if self.plan.settings.stderr is None:
            return None
        path = stderr_path(self.plan.settings.stderr, (c.name for c in self.plan.commands))
        return Path(f"{path}rank{self.ranks.rank}") if self.ranks.launched else path


def _warn(warnings: Sequence[Problem]) -> None:
    for warning in warnings:
        log.warning("%s: %s", warning.key, warning.message)


def _continuing(command: Command) -> Command:
    """A command whose training had begun, set to go on whatever `make_mode` said then.

    If it had written none, it starts afresh: any that are there belong to the training before.
    """
    checkpoints = Checkpoints(command.model_path or "")
    changes = {"make_mode": bool(checkpoints.files()) and not checkpoints.are_superseded()}
    return replace(command, settings=command.settings.model_copy(update=changes))
