"""The best epochs by the validation set, and early stopping."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from expctl.core.errors import Problem
from expctl.graph.analysis.directions import directions, undirected
from expctl.graph.graph import Graph
from expctl.metrics.base import Direction
from expctl.runs.training_results import EpochResult
from expctl.training.options import EarlyStopping, SgdOptions
from expctl.training.state import Best, Progress, TrainingState


def directions_in(graph: Graph, sgd: SgdOptions) -> dict[str, Direction]:
    """The graph's directions, overruled by `early_stopping.maximize` for the node it watches."""
    found, stopping = directions(graph), sgd.early_stopping
    if stopping and stopping.maximize is not None and (node := stopping.metric or graph.criterion):
        found[node] = "higher" if stopping.maximize else "lower"
    return found


def direction_problems(graph: Graph, sgd: SgdOptions) -> Iterator[Problem]:
    """Training cannot steer by a node of unknown direction."""
    for key, options in (("early_stopping", sgd.early_stopping), ("auto_adjust", sgd.auto_adjust)):
        node = options.metric if options else None
        if node in graph.reported and node not in directions_in(graph, sgd):
            yield Problem(f"sgd.{key}.metric", undirected(node))


@dataclass(frozen=True)
class EpochSelection:
    """Picks a training's best epochs. The earliest wins a tie."""

    directions: Mapping[str, Direction]
    """The direction of each reported node that has one. No other node has a best epoch."""
    stopping: EarlyStopping | None
    watched: str
    """The node that early stopping goes by."""

    @classmethod
    def of(cls, graph: Graph, sgd: SgdOptions) -> "EpochSelection":
        known, stopping = directions_in(graph, sgd), sgd.early_stopping
        reported = {name: known[name] for name in graph.reported if name in known}
        return cls(reported, stopping, (stopping and stopping.metric) or graph.reported[0])

    def after(self, result: EpochResult, progress: Progress) -> Progress:
        """The progress with the epoch that just ended taken into account."""
        if (scores := result.validation) is None:
            return progress
        improved, stopped, watched = progress.improved, progress.stopped, self.watched
        if stopping := self.stopping:
            if self._beats(watched, scores.get(watched), improved, stopping.min_delta):
                improved = Best(epoch=progress.epoch, value=scores[watched])
            if progress.epoch - (improved.epoch if improved else 0) >= stopping.patience:
                stopped = f"validation {watched} has not improved for {stopping.patience} epochs"
        best = self._with_epoch(progress.best, progress.epoch, scores)
        return progress.changed(best=best, improved=improved, stopped=stopped)

    def continued(self, state: TrainingState, epochs: Sequence[EpochResult]) -> TrainingState:
        """A checkpoint's state with its best epochs by the directions that hold now."""
        progress = state.progress
        best = {name: found for name, found in progress.best.items() if name in self.directions}
        for row in epochs[: progress.epoch]:
            best = self._with_epoch(best, row.epoch, row.validation or {})
        anchor = state.anchor and self.continued(state.anchor, epochs)
        return replace(state, progress=progress.changed(best=best), anchor=anchor)

    def restored(self, progress: Progress) -> int | None:
        """The epoch that early stopping makes the final model."""
        best = progress.best.get(self.watched)
        return best.epoch if best and self.stopping and self.stopping.restore_best else None

    def _with_epoch(
        self, best: dict[str, Best], epoch: int, scores: Mapping[str, float]
    ) -> dict[str, Best]:
        return best | {
            name: Best(epoch=epoch, value=scores[name])
            for name in self.directions
            if self._beats(name, scores.get(name), best.get(name))
        }

    def _beats(self, name: str, value: float | None, best: Best | None, by: float = 0) -> bool:
        if value is None or not math.isfinite(value):
            return False
        sign = 1 if self.directions[name] == "higher" else -1
        return best is None or sign * (value - best.value) > by
