"""What training keeps on disk: each epoch's model, checkpoints, and the final model."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.graph.model import Model, SharedValues, load_model, save_model
from expctl.parallel.communicator import Communicator
from expctl.runs.display import cntk_log
from expctl.runs.training_results import BestEpoch, EpochResult, SpanResult, TrainingResult
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.model_files import epoch_path, saved_epochs, shared_path
from expctl.training.spec import TrainingSpec
from expctl.training.state import Progress, StatePart, TrainingState

logger = logging.getLogger(__name__)

_WORTH_SHARING = 1 << 20
"""With fewer bytes of frozen weights, each epoch's model is whole by itself."""


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ExpctlError(f"cannot change {error.filename}: {error.strerror}") from error


@dataclass
class Saver:
    """Writes a training's models and checkpoints.

    All ranks call it. Only rank 0 changes files, but for their own parts of a checkpoint.

    An earlier training's files stay until there are new ones of their kind. Its checkpoints and
    epochs then move to `<model>.checkpoints/replaced/`, so that they never mix with the new ones.
    They are deleted only once the new final model has replaced the old one.
    """

    spec: TrainingSpec
    ranks: Communicator
    own_parts: Callable[[Progress], StatePart]
    """The parts of a state that differ between ranks."""

    def __post_init__(self) -> None:
        self._writes = self.ranks.is_main
        self.checkpoints = Checkpoints(self.spec.model_path, self.ranks, self.spec.frozen)
        self.epochs: list[EpochResult] = []
        """The results of the epochs that are saved and not rolled back."""
        self.spans: list[SpanResult] = []
        """The results of `log_every` since the last checkpoint."""
        self._saved: set[int] = set()
        self._shared: SharedValues | None = None
        self._stale_epochs: list[Path] = []
        self._stale_checkpoints: list[Path] = []
        self._replaced = self.checkpoints.folder / "replaced"
        self._aside = self._replaced / "1"

    def begin(self, state: TrainingState | None) -> None:
        """Note what does not belong to the training that goes on from a state, or from none."""
        reached = state.progress.epoch if state else 0
        self.epochs = self.checkpoints.epochs(reached) if state else []
        if state:  # The identity of format 1 did not vouch for them.
            weights, frozen = state.step.weights, self.spec.frozen.items()
            same = {n: x for n, x in frozen if np.array_equal(weights.get(n, x), x)}
            self.checkpoints.frozen = same
        self.ranks.barrier()  # Every rank has read what it needs.
        if not self._writes:
            return
        with _file_errors():
            saved = saved_epochs(self.spec.model_path)
            self._saved = {epoch for epoch in saved if epoch <= reached}
            self._stale_epochs = [path for epoch, path in saved.items() if epoch > reached]
            self._stale_epochs += [] if self._saved else [shared_path(self.spec.model_path)]
            self._stale_epochs = list(filter(os.path.lexists, self._stale_epochs))
            self._stale_checkpoints = [] if state else self.checkpoints.own_files()
            self.checkpoints.mark_superseded(bool(self._stale_checkpoints))
            attempts = [int(p.name) for p in self._replaced.glob("*") if p.name.isdecimal()]
            self._aside = self._replaced / str(max(attempts, default=0) + 1)

    def checkpoint(self, state: TrainingState) -> None:
        with spending("saving"):
            self._set_aside(epochs=False)
            if self._writes and self.spans:
                self.checkpoints.record_spans(self.spans)
            self.spans = []
            self.checkpoints.save(state, self.spec.identity, self.own_parts)

    def epoch(self, model: Model, result: EpochResult, state: TrainingState) -> None:
        """Save an epoch that has ended, and drop the models that are no longer kept."""
        number, keep = state.progress.epoch, self.spec.sgd.keep_checkpoints
        if self._writes:
            self._set_aside(epochs=True)
            self.checkpoints.record(result)
            self._save(epoch_path(self.spec.model_path, number), model, shares=True)
            self._saved.add(number)
        self.checkpoint(state)
        self.epochs.append(result)
        if keep != "all":
            anchor = state.anchor.progress if state.anchor else None
            kept = filter(None, (state.progress, state.progress.cut_short, anchor))
            best = {found.epoch for each in kept for found in each.best.values()}
            self._remove({epoch for epoch in self._saved if epoch <= number - keep} - best)

    def roll_back(self, state: TrainingState) -> None:
        """Make an earlier state the latest, and drop the epochs after it."""
        reached = state.progress.epoch
        cntk_log.rolled_back(epoch_path(self.spec.model_path, reached))
        self.checkpoint(state)
        self._remove({epoch for epoch in self._saved if epoch > reached})
        self.epochs = [result for result in self.epochs if result.epoch <= reached]

    def final(self, last: Model, progress: Progress) -> TrainingResult:
        """Save the final model: the last, or the one that early stopping restores."""
        path, selection = self.spec.model_path, self.spec.selection
        if progress.stopped:
            logger.info("Training ends after epoch %d: %s.", progress.epoch, progress.stopped)
        if restored := selection.restored(progress):
            logger.info("The final model is that of epoch %d, the best by validation.", restored)
        if self._writes:
            chosen = load_model(epoch_path(path, restored)) if restored else last
            self._set_aside(epochs=True)
            self._save(path, chosen)
            shutil.rmtree(self._replaced, ignore_errors=True)
        best = {
            node: BestEpoch(found.epoch, found.value, str(epoch_path(path, found.epoch)))
            for node, found in progress.best.items()
        }
        return TrainingResult(
            path, self.epochs, selection.directions, best, progress.stopped, restored
        )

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

    def _save(self, path: str | Path, model: Model, *, shares: bool = False) -> None:
        graph = self.spec.saved_graph or model.graph
        tensors = {name: value for name, value in model.tensors.items() if name in graph}
        with spending("saving"):
            shared = self._shared_values(tensors) if shares else None
            save_model(path, replace(model, graph=graph, tensors=tensors), shared)

    def _shared_values(self, tensors: Mapping[str, Array]) -> SharedValues | None:
        """The frozen weights, which are written once for all epochs."""
        frozen = {name: tensors[name] for name in self.spec.frozen if name in tensors}
        if self._shared is None and sum(x.nbytes for x in frozen.values()) >= _WORTH_SHARING:
            self._shared = SharedValues.saved(shared_path(self.spec.model_path), frozen)
        return self._shared

    def _remove(self, epochs: set[int]) -> None:
        for epoch in epochs:
            epoch_path(self.spec.model_path, epoch).unlink(missing_ok=True)
        self._saved -= epochs
