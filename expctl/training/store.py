"""What training keeps on disk: each epoch's model, checkpoints, and the final model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from expctl.backends.tf.stepper import MODEL
from expctl.core.errors import ExpctlError
from expctl.core.timing import spending
from expctl.graph.model import Model, load_model, save_model
from expctl.runs.monitor import Result
from expctl.training.checkpoints import Checkpoints
from expctl.training.model_files import epoch_path, saved_epochs
from expctl.training.state import TrainingState
from expctl.training.task import Task
from expctl.training.team import Team


def model_at(model: Model, state: TrainingState) -> Model:
    """The model with the values that it has in a state."""
    trained = {
        name.removeprefix(MODEL): np.asarray(x)
        for name, x in state.tensors.items()
        if name.startswith(MODEL)
    }
    return replace(model, tensors={**model.tensors, **trained})


@dataclass
class Store:
    """All ranks call it. Only rank 0 changes files, but for their own parts of a checkpoint."""

    task: Task
    team: Team

    def __post_init__(self) -> None:
        self.writes = self.team.ranks.is_main
        self.checkpoints = Checkpoints(self.task.model_path, self.team.ranks)
        self._saved: set[int] = set()

    def begin(self, state: TrainingState | None) -> None:
        """Remove what does not belong to the training that goes on from a state, or from none."""
        if not self.writes:
            return
        try:
            self._saved = set(saved_epochs(self.task.model_path))
            self._remove(
                {epoch for epoch in self._saved if not state or epoch > state.progress.epoch}
            )
            if state is None:
                self.checkpoints.clear()
            if not state or not (
                state.progress.stopped or state.progress.epoch == self.task.max_epochs
            ):
                Path(self.task.model_path).unlink(missing_ok=True)
        except OSError as error:
            raise ExpctlError(f"cannot remove {error.filename}: {error.strerror}") from error

    def checkpoint(self, state: TrainingState) -> None:
        with spending("saving"):
            self.checkpoints.save(state, self.task.identity, self.team.own)

    def epoch(self, model: Model, result: Result, state: TrainingState) -> None:
        """Save an epoch that has ended, and drop the models that are no longer kept."""
        number, keep = state.progress.epoch, self.task.sgd.keep_checkpoints
        if self.writes:
            self._save(epoch_path(self.task.model_path, number), model)
            self._saved.add(number)
            self.checkpoints.record(result)
        self.checkpoint(state)
        if keep != "all":
            states = filter(None, (state, state.anchor))
            best = {found.epoch for each in states for found in each.progress.best.values()}
            self._remove({epoch for epoch in self._saved if epoch <= number - keep} - best)

    def roll_back(self, state: TrainingState) -> None:
        self.checkpoint(state)
        self._remove({epoch for epoch in self._saved if epoch > state.progress.epoch})

    def final(self, model: Model, epoch: int | None) -> None:
        """Save the final model: this one, or that of an earlier epoch."""
        if self.writes:
            chosen = model if epoch is None else load_model(epoch_path(self.task.model_path, epoch))
            self._save(self.task.model_path, chosen)

    def _save(self, path: str | Path, model: Model) -> None:
        graph = self.task.saved_graph or model.graph
        tensors = {name: value for name, value in model.tensors.items() if name in graph}
        with spending("saving"):
            save_model(path, replace(model, graph=graph, tensors=tensors))

    def _remove(self, epochs: set[int]) -> None:
        for epoch in epochs:
            epoch_path(self.task.model_path, epoch).unlink(missing_ok=True)
        self._saved -= epochs
