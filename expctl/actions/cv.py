"""`cv`: score the saved epochs of a training, and find the best for each metric."""

import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat, PositiveInt

from expctl.actions.context.best import directions_for
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ResultFields
from expctl.actions.context.scoring import ScoringAction
from expctl.core.errors import ExpctlError
from expctl.core.options import OneOrMore
from expctl.graph.analysis.directions import undirected
from expctl.metrics.base import Direction
from expctl.training.checkpoints.model_files import epoch_path, saved_epochs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredEpoch:
    """The scores of one saved epoch."""

    epoch: int
    path: str
    metrics: dict[str, float]


@dataclass(frozen=True)
class BestModel:
    """The saved epoch with the best value of one node."""

    epoch: int
    value: float
    path: str


@dataclass(frozen=True)
class CvResult(ResultFields):
    """The scores of a training's saved epochs, and the best epoch by each node."""

    samples: int
    models: list[ScoredEpoch]
    directions: dict[str, Direction]
    best: dict[str, BestModel]


class CrossValidate(ScoringAction):
    """Score each epoch saved beside `model_path`. Later commands can use `best:<this>.<metric>`."""

    data: str = "validation"
    """The data set to score."""
    interval: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """[first, step, last] of the epochs to score. Default: every saved one."""
    maximize: OneOrMore[str] = ()
    """Nodes whose highest value is best here, whatever their own direction."""
    sleep_between_runs: NonNegativeFloat = 0
    """Seconds to wait after each model, to follow a training that is still running."""

    def _wanted(self) -> range:
        first, step, last = self.interval or (1, 1, 10**9)
        return range(first, last + 1, step)

    def declare(self, command: CommandSpec) -> Declaration:
        return replace(super().declare(command), maximize=self.maximize)

    def check(self, preview: Preview) -> None:
        preview.finds_best(None, ())
        path = preview.command.model_path
        if path is None:
            raise preview.refusal("model_path", "cv needs the path beside which epochs were saved")
        coming = preview.earlier.epochs(path)
        epochs = range(1, coming + 1) if coming else saved_epochs(path)
        first = next((epoch for epoch in epochs if epoch in self._wanted()), None)
        if first is None:
            key, where = ("interval", " in this interval") if self.interval else ("model_path", "")
            raise preview.refusal(key, f"no epoch of {path} is saved{where}")
        model = preview.uses(preview.saved_model(path if coming else str(epoch_path(path, first))))
        self.check_nodes(preview, model)
        scored = self.scored(model.graph)
        for name in self.maximize:
            if name not in scored:
                preview.problem("maximize", f"{name} is not among {', '.join(scored)}")
        preview.finds_best(model, scored)

    def run(self, job: Job) -> CvResult:
        assert job.model_path is not None
        models: list[ScoredEpoch] = []
        for epoch in self._wanted()[:100_000] if self.interval else saved_epochs(job.model_path):
            path = epoch_path(job.model_path, epoch)
            if not job.communicator.broadcast(path.exists()):
                logger.info("Model %s does not exist.", path)
                continue
            time.sleep(self.sleep_between_runs if models else 0)
            model, data = job.data(job.saved_model(str(path)))
            scores = self.score(job, model, data, heading=f"Model {path} --> ")
            models.append(ScoredEpoch(epoch, str(path), scores.values))
        if not models:
            raise ExpctlError(f"none of the epochs of {job.model_path} that cv asks for is saved")
        known = directions_for(job.command, model.graph)
        directions = {name: known[name] for name in self.scored(model.graph) if name in known}
        return CvResult(scores.samples, models, directions, _best(models, directions))


def _best(models: list[ScoredEpoch], directions: Mapping[str, Direction]) -> dict[str, BestModel]:
    """The best model by each node that has a direction. The earliest epoch wins a tie."""
    logger.info("Best models:")
    logger.info("------------")
    best = {}
    for number, name in enumerate(models[0].metrics):
        if name not in directions:
            logger.info("No model is best by %s: %s.", name, undirected(name))
            continue
        scored = [(m.metrics.get(name, math.nan), m.epoch, m.path) for m in models]
        if finite := [entry for entry in scored if math.isfinite(entry[0])]:
            choose, goal = (max, "max") if directions[name] == "higher" else (min, "min")
            value, epoch, path = choose(finite, key=lambda entry: entry[0])
            logger.info(
                "Based on Err[%d]: Best model = %s with %s err %.8g", number, path, goal, value
            )
            best[name] = BestModel(epoch, value, path)
    return best
