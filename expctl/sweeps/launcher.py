"""Trials as jobs of a Hydra launcher plugin, such as submitit's for Slurm."""

import copy
import dataclasses
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from expctl.config.compose import Composer, Composition
from expctl.config.hydra_context import hydra_node
from expctl.core.errors import Refusal
from expctl.runs.stored import is_run

if TYPE_CHECKING:
    from expctl.sweeps.task import News, Task


def launcher_keys(composer: Composer, composition: Composition) -> dict[str, Any] | None:
    """The chosen launcher's config; None for Hydra's basic one, which workers stand in for."""
    if composition.launcher == "basic" and not composition.hydra.get("launcher"):
        return None
    keys: Any = OmegaConf.to_container(hydra_node(composer, composition).hydra.launcher)
    if "_target_" not in keys:
        raise Refusal.of("hydra/launcher", f"{composition.launcher} is not a launcher plugin")
    return dict(keys)


class _FrozenLoader(ConfigLoaderImpl):
    """A job's config is in its task, so the job reads no file."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        return copy.deepcopy(master_config)


def _job(task: "Task", _config: DictConfig) -> "News":
    from expctl.sweeps.task import perform

    return perform(task)


class Launcher:
    """Submits each trial as a job of its own, so that one job's end tells nothing about another."""

    def __init__(self, keys: dict[str, Any], name: str, folder: Path) -> None:
        version.setbase("1.3")
        setup_globals()
        self._loader = _FrozenLoader(create_config_search_path(None))
        self._config = self._loader.load_configuration(None, [], RunMode.MULTIRUN)
        with open_dict(hydra := self._config.hydra):
            hydra.launcher = None
            hydra.launcher = keys
            hydra.job.name = name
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
        # A scheduler may start the job again, after a time limit or for a job of higher priority.
        task = dataclasses.replace(task, resumes=task.resumes or not is_run(Path(task.folder)))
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
