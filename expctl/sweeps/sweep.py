"""A sweep as a value: all that its trials follow from, so that no file is read again."""

import math
from pathlib import Path
from typing import Any

from pydantic import Field

from expctl.config.interpolation import freeze
from expctl.config.overrides import Override, apply_overrides
from expctl.config.sweep_options import SweepOptions
from expctl.config.tree import Config
from expctl.config.validation import validated
from expctl.core.options import Options
from expctl.core.plugins import Plugin, plugin_files
from expctl.core.randomness import generator
from expctl.core.settings import Settings
from expctl.plan.plan import known_folders, resolved_for
from expctl.replay.migration import migrated
from expctl.runs.records.folder import FORMAT
from expctl.sweeps.space import Axis, Values, grid
from expctl.sweeps.trials import Trial, is_seed

DEFAULT_BUDGET = 20
FOLD = "reader.split.fold"
LEADERS = 3
"""How many combinations of values `sweep.confirm` trains again."""


class GroupConfig(Options):
    """The composed config for one combination of the swept groups."""

    groups: dict[str, Any]
    config: dict[str, Any]


class LauncherChoice(Options):
    """A Hydra launcher plugin, and those of its keys that were set."""

    plugin: str = Field(pattern=r"^[\w.-]+$")
    keys: dict[str, Any]


class Sweep(Options):
    """What sweep.json holds."""

    name: str
    config_dir: str
    working_dir: str
    run_dir: str
    """The absolute path that the sweep's folder had at first."""
    named_run_dir: str | None = None
    """`run_dir` as the config has it, which shows whether it holds a variable's value."""
    options: SweepOptions
    axes: tuple[Axis, ...]
    drafts: tuple[GroupConfig, ...]
    objective: str | None = None
    maximize: bool = False
    """Whether the highest objective is best: by `sweep.maximize`, or by its node's direction."""
    pruned_by: str | None = None
    """The node whose validation value decides pruning."""
    new_seed: int = 2
    """The first seed that `sweep.confirm` uses, which is above that of any other trial."""
    workers: int = 1
    """How many trials run at once. Each learns only from those so many before it, to repeat."""
    cpu_threads: int | None = None
    """Each trial's share of the cores, if the config leaves that open."""
    shares_done_file: bool = False
    """Whether all trials have one `done_file`, which the sweep writes in their place."""
    launcher: LauncherChoice | None = None
    """The plugin that submits trials as jobs; None for workers on this machine."""
    plugins: list[Plugin] = Field(default_factory=plugin_files)
    """The plugin files that were loaded when the sweep began."""
    config_format: int = FORMAT
    """The format in which the sweep began, and whose meaning its drafts have."""

    @property
    def is_search(self) -> bool:
        return self.options.method != "grid"

    @property
    def halves(self) -> bool:
        return self.options.prune == "halving"

    @property
    def prune_after(self) -> int:
        """The first epoch after which trials are compared."""
        return self.options.prune_after or 1

    @property
    def folds(self) -> int:
        """How many folds each choice of the other values runs, in a row; 0 without folds."""
        return next((len(axis.choices) for axis in self.axes if axis.key == FOLD), 0)

    @property
    def searched(self) -> tuple[Axis, ...]:
        """The axes other than that of the folds."""
        return tuple(axis for axis in self.axes if axis.key != FOLD)

    @property
    def only_folds(self) -> bool:
        """Whether it cross-validates one experiment, and so compares nothing."""
        return bool(self.folds) and all(is_seed(axis.key) for axis in self.axes)

    @property
    def first_values(self) -> Values:
        return {axis.key: axis.extremes[0] for axis in self.axes}

    @property
    def size(self) -> int:
        """How many trials there are, without those that confirm the leaders."""
        if not self.is_search:
            return len(grid(self.axes))
        draws, counted = self.options.trials or DEFAULT_BUDGET, [a.countable for a in self.searched]
        if None not in counted and self.config_format != 1:  # That may have drawn values twice.
            draws = min(draws, math.prod(len(values[:draws]) for values in counted if values))
        return draws * (self.folds or 1)

    @property
    def seeds(self) -> int:
        """How many trials each combination of the keys other than seeds and fold is due."""
        if self.is_search:
            return self.folds or 1
        return math.prod(len(set(map(str, a.choices))) for a in self.axes if is_seed(a.key))

    def grid(self) -> list[Values]:
        """The values of a grid's trials, in the order of their numbers.

        Halving shuffles them, for if each were better than the last, all would climb as leaders.
        """
        if not self.halves:
            return grid(self.axes)
        groups: dict[str, list[Values]] = {}
        for values in grid(self.axes):
            groups.setdefault(Trial(0, values).group, []).append(values)
        rows = list(groups.values())
        order = generator(self.options.seed, "halving").permutation(len(rows))
        return [values for place in order for values in rows[place]]

    def config(self, values: Values, run_dir: Path) -> Config:
        """The frozen config with these values, to run alone. Call it in the working folder."""
        groups = {axis.key: values[axis.key] for axis in self.axes if axis.is_group}
        draft = next(draft for draft in self.drafts if draft.groups == groups)
        changes = [Override(key, value) for key, value in values.items() if key not in groups]
        config = freeze(apply_overrides(draft.config, changes))
        return migrated(config, self.config_dir, run_dir) if self.config_format == 1 else config

    def trial_config(self, values: Values, run_dir: Path) -> Config:
        """The config with these values, for a trial that shares the machine with others."""
        config = self.config(values, run_dir)
        if self.cpu_threads and not config.get("cpu_threads"):
            config["cpu_threads"] = self.cpu_threads
        if self.shares_done_file:
            config.pop("done_file", None)
        return config

    def done_file(self, folder: Path) -> str | None:
        """The one that the trials share, if any. Call it in the working folder."""
        if not self.shares_done_file:
            return None
        folders = known_folders(self.config_dir) | {"run_dir": str(folder / "0")}
        config = resolved_for("done_file", self.config(self.first_values, folder / "0"), folders)
        return validated(Settings, {"done_file": config.get("done_file")}).done_file
