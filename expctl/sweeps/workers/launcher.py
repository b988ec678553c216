"""Trials as jobs of a Hydra launcher plugin, such as submitit's for Slurm."""

import os
from functools import partial
from pathlib import Path

from expctl.config.compose import Composition
from expctl.config.hydra.launchers import HydraLauncher
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.plugins import INHERITED, plugin_environment, plugin_hashes
from expctl.sweeps.sweep import LauncherChoice
from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.base import Tell, TrialTask
from expctl.sweeps.workers.requeueing import run_or_requeue


def chosen_launcher(composition: Composition) -> LauncherChoice | None:
    """The config's launcher plugin; None for Hydra's basic one, which local workers replace."""
    plugin, keys = composition.selection.launcher, composition.hydra.get("launcher") or {}
    if plugin is None and keys:
        raise Refusal.of("hydra.launcher", "needs a plugin, such as hydra/launcher=submitit_slurm")
    return LauncherChoice(plugin=plugin, keys=keys) if plugin else None


class LauncherWorker:
    """Submits each trial as a job of its own, so that one job's end tells nothing about another."""

    def __init__(self, choice: LauncherChoice, name: str, folder: Path) -> None:
        if not str(folder).isprintable():  # It becomes a line of the job's script.
            raise Refusal.of("run_dir", "holds a line break or another control character")
        self._launcher = HydraLauncher(choice.plugin, choice.keys)
        self._launcher.prepare(name, folder)
        os.environ.update(plugin_environment())  # A job gets the environment that submits it.

    def run(self, task: TrialTask, tell: Tell) -> Outcome:
        try:
            return self._launcher.call(partial(_job, task, plugin_hashes()), task.number)
        except ExpctlError as error:
            return Outcome("failed", error=f"its job failed: {error}")

    def interrupt(self) -> bool:
        return False

    def close(self) -> None:
        """Jobs belong to the scheduler, and go on."""
        os.environ.pop(INHERITED, None)


def _job(task: TrialTask, plugins: dict[str, str]) -> Outcome:
    from expctl.sweeps.workers.task import run_trial

    if plugin_hashes() != plugins:
        return Outcome("failed", error=f"its job did not get the plugins; export {INHERITED} to it")
    return run_or_requeue(partial(run_trial, task))
