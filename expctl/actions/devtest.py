"""`devtest`: check a network's gradients against finite differences."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.networks import default_data_set
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ResultFields
from expctl.core.errors import ExpctlError
from expctl.core.randomness import generator
from expctl.core.streams import Array
from expctl.data.columns import Batch
from expctl.data.dataset import DataSet
from expctl.evaluation.scoring import in_file_order
from expctl.graph.graph import Graph
from expctl.graph.model import Model

logger = logging.getLogger(__name__)

_STEPS = (1e-5, 1e-7, 1e-3)
"""A long step may cross a kink such as relu's, and a short one drowns in rounding."""
_NUDGE = 1e-3
"""Moves parameters off the exact zeros at which many functions have no derivative."""


@dataclass(frozen=True)
class GradientErrors(ResultFields):
    """How far each parameter's gradient is from finite differences."""

    model: str | None
    node: str
    errors: dict[str, float]


class DevTest(Action):
    """Compare each parameter's gradient with central differences, in double precision.

    It checks `network` as it starts, unless `model_path` holds a model. Batch norm and dropout act
    as in training, and `stop_gradient` is taken out.
    """

    computes = True

    data: str | None = None
    """The data set whose first samples are used. Default: `train`, or the only one."""
    node: str | None = None
    """The node whose sum is differentiated. Default: the criterion."""
    minibatch_size: PositiveInt = 8
    """How many samples to use."""
    directions: PositiveInt = 3
    """How many random directions to try for each parameter."""
    tolerance: PositiveFloat = 1e-5
    """The largest error allowed, relative to the gradient's size."""

    def _roots(self, graph: Graph) -> list[str]:
        return [name for name in [self.node or graph.criterion] if name]

    def declare(self, command: CommandSpec) -> Declaration:
        data_set = self.data or default_data_set(command.new_source())
        return Declaration(nodes=self._roots, data=data_set, or_network=True)

    def check(self, preview: Preview) -> None:
        model = preview.model()
        if not self._roots(model.graph):
            preview.problem("node", "the network has no criterion, so name a node")
        roots = preview.nodes("node", model, self._roots(model.graph))
        if roots and not any(node.is_parameter for node in model.graph.needed(roots)):
            preview.problem("node", f"{roots[0]} depends on no parameter")

    def run(self, job: Job) -> GradientErrors:
        seed = job.command.settings.seed
        model, data = job.data(_nudged(job.model(), seed))
        roots = self._roots(model.graph)
        errors = self._errors(model, data, roots, seed)
        wrong = [f"{name} ({e:.1e})" for name, e in errors.items() if not e <= self.tolerance]
        if wrong:
            raise ExpctlError(
                f"the gradient of {roots[0]} differs from finite differences for {', '.join(wrong)}"
            )
        return GradientErrors(job.model_path, roots[0], errors)

    def _errors(
        self, model: Model, data: DataSet | None, roots: list[str], seed: int
    ) -> dict[str, float]:
        """The relative error of each parameter's gradient."""
        from expctl.backends.tf.evaluator import Evaluator
        from expctl.backends.tf.rewrites import OPTIMISATIONS, through_stops

        passes = (through_stops, *OPTIMISATIONS)
        evaluator = Evaluator(model, roots, data, "double", training=True, passes=passes)
        first: Batch = {}
        if data:
            first = data.take(in_file_order(model, data, roots, self.minibatch_size)[:1].records)
        chunk = evaluator.tensors_of(first)

        def total(name: str, shift: Array) -> float:
            evaluator.load({**model.tensors, name: model.tensors[name] + shift})
            return float(evaluator.values(chunk)[roots[0]].dense().sum())

        errors = {}
        for name, gradient in evaluator.gradients(chunk)[1].items():
            if name in model.tensors:
                random = generator(seed, "devtest", name)
                errors[name] = self._error(partial(total, name), gradient.dense()[0], random)
                logger.info("Gradient of %s: relative error %.2e", name, errors[name])
        return errors

    def _error(
        self, total: Callable[[Array], float], gradient: Array, random: np.random.Generator
    ) -> float:
        # Below this size, rounding in the total hides the gradient.
        floor = 1e-6 * max(abs(total(np.zeros_like(gradient))), 1)
        size = max(float(np.linalg.norm(gradient)) / np.sqrt(gradient.size), floor)
        errors = []
        for _ in range(self.directions):
            direction = random.normal(size=gradient.shape)
            direction /= np.linalg.norm(direction)
            slopes = np.array(
                [(total(h * direction) - total(-h * direction)) / (2 * h) for h in _STEPS]
            )
            errors.append(np.abs(slopes - np.sum(gradient * direction)).min() / size)
        return float(np.max(errors))


def _nudged(model: Model, seed: int) -> Model:
    tensors = {name: value.astype(np.float64) for name, value in model.tensors.items()}
    for node in model.graph.parameters:
        random = generator(seed, "nudge", node.name)
        tensors[node.name] += random.normal(0, _NUDGE, node.known_shape)
    return replace(model, tensors=tensors)
