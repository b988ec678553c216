"""The config of a run or a sweep of format 1, rewritten so that it goes on as it began."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from expctl.actions.base import Command
from expctl.config.interpolation import resolve
from expctl.config.merge import merged
from expctl.config.schema import DEFAULT_MODEL_PATH
from expctl.config.tree import Config
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.graph.model import Model
from expctl.plan.blocks import BlockReader
from expctl.plan.outlines import check_commands
from expctl.plan.plan import known_folders
from expctl.replay.directions import with_format1_directions
from expctl.training.checkpoints.format1_rates import same_steps


def migrated(config: Mapping[str, Any], config_dir: str | Path, run_dir: str | Path) -> Config:
    """The config in today's terms. Call it in the run's working folder; the plan finds its faults.

    Format 1 split the data by the top-level seed, and divided `learning_rate` by the steps of a
    minibatch even where the criterion counts records.
    """
    config = with_format1_directions(config)
    written = {"model_path": DEFAULT_MODEL_PATH, **config, "run_dir": None, "make_mode": False}
    resolved, _ = resolve(written, {**known_folders(config_dir), "run_dir": str(run_dir)})
    blocks = BlockReader({**resolved, "run_dir": str(run_dir)})
    result: Config = dict(config)
    if any(c.reader.holdout and c.reader.split.seed is None for c in blocks.commands):
        result = merged(result, {"reader": {"split": {"seed": blocks.settings.seed}}})
    for outline in check_commands(blocks.commands):
        command, model = outline.command, outline.model
        affected = command.action.trains and model and _counts_apart(model, command)
        if affected and (changes := same_steps(command.sgd)):
            result = merged(result, {command.name: {"sgd": changes}})
    return result


def _counts_apart(model: Model, command: Command) -> bool:
    graph = model.graph
    return bool(graph.criterion) and criterion_counts_apart(
        graph.reading(command.new_source().declared())
    )
