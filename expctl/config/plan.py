"""The plan: a frozen config, checked and resolved into the commands that the runner walks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expctl.actions.base import Command
from expctl.core.settings import Settings


@dataclass(frozen=True)
class Plan:
    """Everything that a run will do."""

    settings: Settings
    """With `name` and `run_dir` filled in."""
    commands: tuple[Command, ...]
    """One for each action of each listed block, in order."""
    config: Mapping[str, Any]
    """Composed, with `${run_dir}`, `${config_dir}` and `${oc.env:...}` left unresolved."""
    config_dir: str
    """The absolute folder of the experiment file."""
    reads: Mapping[str, str]
    """Dotted key to each file or folder that is read and that no earlier command makes."""
    writes: Mapping[str, str]
    """Dotted key to each file that is written."""

    @property
    def run_dir(self) -> Path:
        assert self.settings.run_dir is not None
        return Path(self.settings.run_dir)

    @property
    def total_epochs(self) -> int:
        return sum(c.sgd.max_epochs or 0 for c in self.commands if c.action.trains)


def make_plan(
    config: Mapping[str, Any], config_dir: str | Path, run_dir: str | Path | None = None
) -> Plan:
    """Check a frozen config, or raise a `Refusal` with all of its problems. Changes no file.

    `run_dir` wins over the config's. With neither, a new folder under `outputs/<name>/` is named.
    `config.yaml_files.dump_yaml` and `read_yaml` store a config and read it back.
    """
    raise NotImplementedError
