"""What training keeps on disk: each epoch's model, checkpoints, and the final model."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from expctl.backends.tf.stepper import MODEL
from expctl.core.errors import ExpctlError
from expctl.core.timing import spending
from expctl.graph.model import Model, load_model, save_model
from expctl.runs.monitor import Result
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.model_files import epoch_path, saved_epochs
from expctl.training.distributed.team import Team
from expctl.training.spec import TrainingSpec
from expctl.training.state import TrainingState


def model_at(model: Model, state: TrainingState) -> Model:
    """The model with the values that it has in a state."""
    trained = {
        name.removeprefix(MODEL): np.asarray(x)
        for name, x in state.tensors.items()
        if name.startswith(MODEL)
    }
    return replace(model, tensors={**model.tensors, **trained})


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ExpctlError(f"cannot change {error.filename}: {error.strerror}") from error


@dataclass
class Saver:
    """All ranks call it. Only rank 0 changes files, but for their own parts of a checkpoint.

    An earlier training's files stay until there are new ones of their kind. Its checkpoints and
    epochs then move to `<model>.checkpoints/replaced/`, so that they never mix with the new ones.
    They are deleted only once the new final model has replaced the old one.
    """

    spec: TrainingSpec
    team: Team

    def __post_init__(self) -> None:
        self.writes = self.team.ranks.is_main
        self.checkpoints = Checkpoints(self.spec.model_path, self.team.ranks)
        self._saved: set[int] = set()
        self._stale_epochs: list[Path] = []
        self._stale_checkpoints: list[Path] = []
        self._replaced = self.checkpoints.folder / "replaced"
        self._aside = self._replaced / "1"

    def begin(self, state: TrainingState | None) -> None:
        """Note what does not belong to the training that goes on from a state, or from none."""
        if not self.writes:
            return
        with _file_errors():
            saved, reached = (
                saved_epochs(self.spec.model_path),
                state.progress.epoch if state else 0,
            )
            self._saved = {epoch for epoch in saved if epoch <= reached}
            self._stale_epochs = [path for epoch, path in saved.items() if epoch > reached]
            self._stale_checkpoints = [] if state else self.checkpoints.own_files()
            self.checkpoints.mark_superseded(bool(self._stale_checkpoints))
            attempts = [int(p.name) for p in self._replaced.glob("*") if p.name.isdecimal()]
            self._aside = self._replaced / str(max(attempts, default=0) + 1)

    def checkpoint(self, state: TrainingState) -> None:
        with spending("saving"):
            self._set_aside(epochs=False)
            self.checkpoints.save(state, self.spec.identity, self.team.own)

    def epoch(self, model: Model, result: Result, state: TrainingState) -> None:
        """Save an epoch that has ended, and drop the models that are no longer kept."""
        number, keep = state.progress.epoch, self.spec.sgd.keep_checkpoints
        if self.writes:
            self._set_aside(epochs=True)
            self.checkpoints.record(result)
            self._save(epoch_path(self.spec.model_path, number), model)
            self._saved.add(number)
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
            chosen = model if epoch is None else load_model(epoch_path(self.spec.model_path, epoch))
            self._set_aside(epochs=True)
            self._save(self.spec.model_path, chosen)
            shutil.rmtree(self._replaced, ignore_errors=True)

    def _set_aside(self, *, epochs: bool) -> None:
        """The checkpoints go first, so that none is left whose epochs are gone."""
        stale = [*self._stale_checkpoints, *(self._stale_epochs if epochs else ())]
        if not stale:
            return
        with _file_errors():
            self._aside.mkdir(parents=True, exist_ok=True)
            for path in filter(os.path.lexists, stale):
                shutil.move(path, self._aside / path.name)
            self.checkpoints.mark_superseded(False)
        self._stale_checkpoints = []
        self._stale_epochs = [] if epochs else self._stale_epochs

    def _save(self, path: str | Path, model: Model) -> None:
        graph = self.spec.saved_graph or model.graph
        tensors = {name: value for name, value in model.tensors.items() if name in graph}
        with spending("saving"):
            save_model(path, replace(model, graph=graph, tensors=tensors))

    def _remove(self, epochs: set[int]) -> None:
        for epoch in epochs:
            epoch_path(self.spec.model_path, epoch).unlink(missing_ok=True)
        self._saved -= epochs
