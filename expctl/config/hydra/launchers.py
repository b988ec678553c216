"""Hydra's launcher plugins, such as submitit's for Slurm."""

import copy
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from expctl.config.hydra.context import hydra_node
from expctl.config.hydra.sources import search_path
from expctl.core.errors import ExpctlError, Refusal

T = TypeVar("T")


class HydraLauncher:
    """A launcher plugin with the keys that were set for it."""

    def __init__(self, plugin: str, keys: Mapping[str, Any]) -> None:
        setup_globals()
        self._loader = _FrozenLoader(search_path([]))
        self._config = hydra_node(self._loader, None, [f"hydra/launcher={plugin}"], keys)

    @property
    def most_jobs(self) -> int | None:
        """How many jobs a cluster's launcher allows at once; None for one that runs them here."""
        limit: int | None = self._config.hydra.launcher.get("array_parallelism")
        return limit

    def prepare(self, name: str, folder: Path) -> None:
        """Name the jobs and give them a folder. Refuses a plugin that cannot start."""
        with open_dict(hydra := self._config.hydra):
            hydra.job.name = re.sub(r"[^\w.-]+", "_", name)
            hydra.sweep.dir = str(folder.absolute())
            hydra.sweep.subdir = "."
            hydra.output_subdir = None
            hydra.job_logging = hydra.hydra_logging = {"root": None}  # leave logging alone
        try:
            self._plugin(lambda: None)
        except (HydraException, ImportError, RuntimeError) as error:
            raise Refusal.of("hydra/launcher", _brief(error)) from error

    def call(self, job: Callable[[], T], number: int) -> T:
        """Submit one job, and wait for what it returns."""
        try:
            (returned,) = self._plugin(job).launch([[]], number)
            value: T = returned.return_value
        except Exception as error:
            raise ExpctlError(_brief(error)) from error
        return value

    def _plugin(self, job: Callable[[], object]) -> Any:
        context, config = HydraContext(self._loader, Callbacks()), copy.deepcopy(self._config)
        return Plugins.instance().instantiate_launcher(context, partial(_call, job), config)


class _FrozenLoader(ConfigLoaderImpl):
    """Gives each job the launcher's own config, so that the job reads no file."""

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        return copy.deepcopy(master_config)


def _call(job: Callable[[], T], _config: DictConfig) -> T:
    return job()


def _brief(error: Exception) -> str:
    """The last exception named in an error's text, which may be a job's whole traceback."""
    named = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", str(error), re.MULTILINE)
    return " ".join((named[-1] if named else str(error)).split())[:300]
