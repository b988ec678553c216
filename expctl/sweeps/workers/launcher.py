"""Trials as jobs of a Hydra launcher plugin, such as submitit's for Slurm."""

import copy
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from expctl.config.compose import Composition
from expctl.config.hydra.context import hydra_node
from expctl.config.hydra.sources import search_path
from expctl.core.errors import Refusal
from expctl.sweeps.sweep import LauncherChoice

if TYPE_CHECKING:
    from expctl.sweeps.workers.task import News, Task


def chosen_launcher(composition: Composition) -> LauncherChoice | None:
    """None for Hydra's basic launcher, which workers stand in for."""
    plugin, keys = composition.selection.launcher, composition.hydra.get("launcher") or {}
    if plugin is None and keys:
        raise Refusal.of("hydra.launcher", "needs a plugin, such as hydra/launcher=submitit_slurm")
    return LauncherChoice(plugin=plugin, keys=keys) if plugin else None


def most_jobs(choice: LauncherChoice) -> int | None:
    """How many jobs a cluster's launcher allows at once; None for one that runs them here."""
    limit: int | None = _configured(choice)[1].hydra.launcher.get("array_parallelism")
    return limit


def _configured(choice: LauncherChoice) -> tuple[ConfigLoaderImpl, DictConfig]:
    setup_globals()
    loader = _FrozenLoader(search_path([]))
    return loader, hydra_node(loader, None, [f"hydra/launcher={choice.plugin}"], choice.keys)


class _FrozenLoader(ConfigLoaderImpl):
    """A job's config is in its task, so the job reads no file."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        return copy.deepcopy(master_config)


def _job(task: "Task", _config: DictConfig) -> "News":
    from expctl.sweeps.workers.task import perform

    return perform(task)


class Launcher:
    """Submits each trial as a job of its own, so that one job's end tells nothing about another."""

    def __init__(self, choice: LauncherChoice, name: str, folder: Path) -> None:
        if not str(folder).isprintable():  # It becomes a line of the job's script.
            raise Refusal.of("run_dir", "holds a line break or another control character")
        self._loader, self._config = _configured(choice)
        with open_dict(hydra := self._config.hydra):
            hydra.job.name = re.sub(r"[^\w.-]+", "_", name)
            hydra.sweep.dir = str(folder.absolute())
            hydra.sweep.subdir = "."
            hydra.output_subdir = None
            hydra.job_logging = hydra.hydra_logging = {"root": None}  # leave logging alone
        try:
            self._plugin(lambda _config: None)
        except (HydraException, ImportError, RuntimeError) as error:
            raise Refusal.of("hydra/launcher", _brief(error)) from error

    def _plugin(self, job: Callable[[DictConfig], Any]) -> Any:
        context = HydraContext(self._loader, Callbacks())
        return Plugins.instance().instantiate_launcher(context, job, copy.deepcopy(self._config))

    def run(self, task: "Task", tell: Callable[["News"], None]) -> "News":
        try:
            (returned,) = self._plugin(partial(_job, task)).launch([[]], task.number)
            return dict(returned.return_value)
        except Exception as error:
            return {"status": "failed", "error": f"its job failed: {_brief(error)}"}

    def interrupt(self) -> bool:
        return False

    def close(self) -> None:
        """Jobs belong to the scheduler."""


def _brief(error: Exception) -> str:
    """The last exception named in the text, which may be a job's whole traceback."""
    named = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", str(error), re.MULTILINE)
    return " ".join((named[-1] if named else str(error)).split())[:300]
