"""Walks a plan: its commands in order, on the ranks that each is for."""

import dataclasses
import logging
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from expctl import backends
from expctl.actions.base import Command
from expctl.actions.job import Job
from expctl.config.plan import Plan, make_plan
from expctl.config.yaml_files import dump_yaml
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.signals import Interrupted, stop_signals
from expctl.core.timing import spending, take_profile
from expctl.parallel.communicator import Communicator
from expctl.runs import markers, provenance
from expctl.runs.books import Books, Opening, keeping_books
from expctl.runs.log import OFF_SCREEN, RunLog, run_log
from expctl.runs.monitor import Monitor, Monitors, Result, Stopped
from expctl.runs.screen import Screen, open_screen

log = logging.getLogger(__name__)


def run_plan(
    plan: Plan,
    communicator: Communicator | None = None,
    *,
    quiet: bool = False,
    monitor: Monitor | None = None,
    earlier: Sequence[Result] | None = None,
) -> list[Result]:
    """Run every command and give their results. All ranks call this.

    However the run ends, its folder says so; then the error, or `Interrupted`, is raised for
    the caller to show. A `Refusal` leaves no folder.

    `quiet` writes to the logs only. `monitor` is told all that rank 0's own monitors are told,
    after them, and can end the run by raising `Stopped`. `earlier` resumes the run: it is the
    `results` of the folder's results.json, and the completed commands in it are skipped.
    """
    communicator = communicator or Communicator()
    if (folder := communicator.broadcast(plan.run_dir)) != plan.run_dir:
        plan = make_plan(plan.config, plan.config_dir, folder)
    run = _Run(plan, communicator, earlier)
    settings = plan.settings
    verbose = settings.trace_level > 0
    with (
        stop_signals(),
        run_log(timestamping=settings.timestamping, verbose=verbose) as rank_log,
        ExitStack() as stack,
    ):
        shown = communicator.is_main and not quiet
        screen = stack.enter_context(open_screen(rank_log, run.count, settings, shown))
        books = run.start(rank_log, stack)
        tracer = markers.ProgressTracer(run.count) if shown and settings.progress_tracing else None
        watchers = [books.recorder, screen.monitor, tracer, monitor] if books else []
        with run.ending(books, screen):
            run.walk(books, Monitors(run.count, *watchers))
    return run.results


class _Run:
    def __init__(
        self, plan: Plan, communicator: Communicator, earlier: Sequence[Result] | None
    ) -> None:
        self.plan = plan
        self.ranks = communicator
        self.resumed = earlier is not None
        self.results = [entry for entry in earlier or () if entry.get("status") == "completed"]
        skipped, self.commands = (
            plan.commands[: len(self.results)],
            plan.commands[len(self.results) :],
        )
        if earlier and len(earlier) > len(self.results) and "epochs" in earlier[-1]:
            self.commands = (_continuing(self.commands[0]), *self.commands[1:])
        self.count = markers.EpochCount(plan.total_epochs, sum(map(_epochs, skipped)))
        self.untouched = True
        """No command has changed anything yet, so the run can still be refused."""

    def start(self, rank_log: RunLog, stack: ExitStack) -> Books | None:
        """Check the devices, take the folder and begin the log."""
        plan, settings, books = self.plan, self.plan.settings, None
        take_profile()
        self.began = time.monotonic()
        with spending("starting"):
            with self._together():
                if self.ranks.is_main and settings.done_file:
                    markers.remove_done_file(settings.done_file)
                computes = any(command.action.computes for command in self.commands)
                hardware = backends.start(settings, self.ranks) if computes else None
            platform = {
                "versions": provenance.versions(),
                "hardware": provenance.machine()
                | (dataclasses.asdict(hardware) if hardware else {}),
                "ranks": self.ranks.size,
            }
            config_text = dump_yaml(plan.config)
            with self._together():
                if self.ranks.is_main:
                    books = stack.enter_context(keeping_books(self._opening(config_text, platform)))
            with self._together():
                own = plan.run_dir / "logs" / f"rank{self.ranks.rank}.log"
                rank_log.keep_in(own, self._stderr_file(), resumed=self.resumed)
        markers.announce_run(plan.run_dir, platform, config_text)
        trainings = [command for command in plan.commands if command.action.trains]
        markers.announce_training([(c.name, c.model_path, _epochs(c)) for c in trainings])
        for entry in self.results:
            log.info("Skipping %s, which has finished.", entry["command"])
        return books

    def walk(self, books: Books | None, monitor: Monitor) -> None:
        for command in self.commands:
            with markers.marking(command.name, command.action_name, trains=command.action.trains):
                monitor.command_began(command.name, command.action_name)
                result = self.ranks.broadcast(self._perform(command, monitor))
                self.ranks.barrier()
                self.untouched = False
                self.results.append(result)
                monitor.command_ended(result)

    def _perform(self, command: Command, monitor: Monitor) -> Result:
        start, result = time.monotonic(), {}
        if command.action.all_ranks or self.ranks.is_main:
            ranks = self.ranks if command.action.all_ranks else Communicator()
            result = command.action.run(Job(command, ranks, monitor, self.results))
        names = {"command": command.name, "action": command.action_name}
        return names | {"status": "completed", "seconds": time.monotonic() - start} | result

    @contextmanager
    def ending(self, books: Books | None, screen: Screen) -> Iterator[None]:
        """Record how the block ends."""
        try:
            yield
        except BaseException as error:
            training = books is not None and any("epochs" in r for r in books.recorder.results[-1:])
            if isinstance(error, Refusal) and self.untouched and not training:
                log.error("Refused: %s", error, extra=OFF_SCREEN)
                raise
            cause = _log_failure(error)
            stopped = isinstance(error, Interrupted | Stopped | KeyboardInterrupt)
            with suppress(ExpctlError):  # The first error is the one to show.
                self._conclude(books, screen, "interrupted" if stopped else "failed", error=cause)
            if isinstance(error, Refusal):
                raise ExpctlError(cause) from error
            raise
        self._conclude(books, screen, "completed")
        if books and self.plan.settings.done_file:
            markers.write_done_file(self.plan.settings.done_file)
        markers.announce_completion()

    def _conclude(self, books: Books | None, screen: Screen, status: str, **more: Any) -> None:
        if books is None:
            return
        if self.plan.settings.profile:
            profile = take_profile()
            rest = time.monotonic() - self.began - sum(profile.values())
            more["profile"] = profile | {"other": max(rest, 0)}
        with stop_signals(wait=True):
            screen.conclude(books.close(status, **more), self.plan.run_dir)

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

    def _opening(self, config_text: str, platform: dict[str, Any]) -> Opening:
        plan = self.plan
        return Opening(
            folder=plan.run_dir,
            name=plan.settings.name,
            seed=plan.settings.seed,
            config=plan.config,
            config_text=config_text,
            config_dir=plan.config_dir,
            reads=plan.reads,
            writes=plan.writes,
            platform=platform,
            kept=self.results if self.resumed else None,
        )

    def _stderr_file(self) -> Path | None:
        if self.plan.settings.stderr is None:
            return None
        blocks = dict.fromkeys(command.name for command in self.plan.commands)
        suffix = f"rank{self.ranks.rank}" if self.ranks.launched else ""
        return Path(f"{self.plan.settings.stderr}_{'_'.join(blocks)}.log{suffix}")


def _epochs(command: Command) -> int:
    return (command.sgd.max_epochs or 0) if command.action.trains else 0


def _continuing(command: Command) -> Command:
    """Training that had begun goes on from its checkpoint, whatever `make_mode` said then."""
    settings = command.settings.model_copy(update={"make_mode": True})
    return dataclasses.replace(command, settings=settings)


def _log_failure(error: BaseException) -> str:
    """Put the cause in the logs; the caller shows it on the screen."""
    if isinstance(error, ExpctlError | Interrupted):
        cause = str(error)
    else:
        cause = traceback.format_exception_only(error)[-1].strip()
        log.error("%s", "".join(traceback.format_exception(error)), extra=OFF_SCREEN)
    log.error("EXCEPTION occurred: %s", cause, extra=OFF_SCREEN)
    return cause
