"""What one training is given, and whether a checkpoint belongs to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from expctl.backends.step import StepSpec
from expctl.core.errors import Problem, Refusal
from expctl.core.settings import Settings, stored_type
from expctl.core.streams import Array
from expctl.data.batching.order import Order
from expctl.data.dataset import DataSet
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.training.checkpoints import identity
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.identity import Identity
from expctl.training.duration import order_of
from expctl.training.learners import Learners
from expctl.training.options import SgdOptions
from expctl.training.selection import EpochSelection
from expctl.training.triggers import Triggers


@dataclass(frozen=True)
class TrainingSpec:
    """All that stays the same through one training. It needs no backend."""

    model: Model
    """The model with its first values."""
    data: DataSet
    validation: DataSet | None
    sgd: SgdOptions
    settings: Settings
    model_path: str
    shuffle: bool = True
    bucket: bool = False
    saved_graph: Graph | None = None
    """The part of the graph that model files hold, if it is not the whole."""
    upgrade: Callable[["TrainingSpec", Identity], Identity] | None = None
    """Gives today's form of the identity in a checkpoint of format 1."""

    @cached_property
    def order(self) -> Order:
        seed = self.settings.seed if self.shuffle else None
        return order_of(self.data, self.sgd, seed, self.bucket)

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers.of(self.sgd, self.settings)

    @cached_property
    def selection(self) -> EpochSelection:
        return EpochSelection.of(self.model.graph, self.sgd)

    @cached_property
    def learners(self) -> Learners:
        return Learners.of(self.sgd, self.model.graph)

    @cached_property
    def frozen(self) -> dict[str, Array]:
        """The parameters that keep their first values."""
        model, dtype = self.model, stored_type(self.settings.precision)
        names = [node.name for node in model.graph.parameters if node.is_frozen]
        return {name: np.asarray(model.tensors[name], dtype) for name in names}

    @property
    def step_spec(self) -> StepSpec:
        sgd, largest = self.sgd, int(max(self.sgd.minibatch_size.values))
        return StepSpec(
            self.learners.objectives,
            self.learners.chains,
            self.settings.precision,
            accumulates=sgd.accumulate > 1,
            slots=max(1, largest // sgd.truncation_length) if sgd.truncation_length else 0,
            intermittent=tuple(self.learners.every),
            averages=bool(sgd.average),
            gives_norms=bool(sgd.log_every),
        )

    @cached_property
    def identity(self) -> Identity:
        """All that decides the course of training."""
        graph, selection = self.model.graph, self.selection
        highest = selection.directions.get(selection.watched) == "higher"
        return {
            identity.VERSION: 2,
            "seed": self.settings.seed,
            "precision": self.settings.precision,
            "reader.shuffle": self.shuffle,
            "reader.bucket": self.bucket,
            identity.TRAINING_DATA: self.data.fingerprint,
            identity.VALIDATION_DATA: self.validation and self.validation.fingerprint,
            "network.criterion": graph.criterion,
            "network.metrics": list(graph.metrics),
            **identity.of_sgd(self.sgd, stops_at_highest=highest),
            **identity.of_nodes(self.model),
        }

    @property
    def began_in_format1(self) -> bool:
        """Whether the latest checkpoint is of that format."""
        outline = Checkpoints(self.model_path).outline()
        return outline is not None and identity.VERSION not in outline[0]

    def check_continues(self) -> None:
        """Refuse to continue from a checkpoint of another training."""
        if (outline := Checkpoints(self.model_path).outline()) is None:
            return
        before, progress = outline
        if identity.VERSION not in before and self.upgrade:
            before = self.upgrade(self, before)
        problems = identity.differences(before, self.identity)
        reached, steps = progress.epoch + bool(progress.minibatch), self.sgd.max_steps
        if reached > (self.sgd.max_epochs or reached):
            problems.append(
                Problem("sgd.max_epochs", f"training has already reached epoch {reached}")
            )
        begun = -(-progress.minibatch // self.sgd.accumulate)
        if steps and (made := progress.position.updates + begun) > steps:
            problems.append(Problem("sgd.max_steps", f"training has already made {made} updates"))
        if problems:
            hint = (
                f"training cannot continue from the checkpoint beside {self.model_path}; undo the "
                "change, train into another model_path or run_dir, or set make_mode=false"
            )
            raise Refusal([*problems, Problem("make_mode", hint)])
