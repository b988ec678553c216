"""`svd`: a smaller model, whose weight matrices are products of two thin ones."""

import logging
import re
import time
from dataclasses import asdict, dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.outputs import OUTPUT_MODEL, output_model, save_changed
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ChangedModel
from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath
from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.graph.transforms.factoring import factor_names, factored, low_rank

log = logging.getLogger(__name__)

_REPORT = (
    "Performing SVD for a %5d-by-%-5d matrix (node name: %-20s) ---  computation time %5.2f secs ;"
    "  keep %4.1f%% energy ===> keep %5d svd values (reduce to %4.1f%% parameters)"
)


@dataclass(frozen=True)
class SvdResult(ChangedModel):
    """A factored model, with the rank that each matrix has kept."""

    parameters_before: int
    ranks: dict[str, int]


class Svd(Action):
    """Shrink a model: each chosen matrix W becomes the trainable product `W_U @ W_V`."""

    keep: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default={".*": 0.4}, min_length=1)
    """Regular expressions for whole parameter names, to the share of singular values' sum to keep.

    Only matrices are factored. Of several expressions that match, the first in sorted order holds.
    """
    align: PositiveInt = 8
    """Round each rank up to a multiple of this."""
    output_model_path: FilePath | None = None
    """Default: `${run_dir}/<command>.safetensors`."""

    @field_validator("keep")
    @classmethod
    def _regular_expressions(cls, keep: dict[str, float]) -> dict[str, float]:
        for pattern in keep:
            try:
                re.compile(pattern)
            except (re.error, OverflowError) as error:
                raise ValueError(f"{pattern} is not a regular expression: {error}") from error
        return keep

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(writes=output_model(command, self.output_model_path))

    def check(self, preview: Preview) -> None:
        model = preview.model()
        matrices, chosen = _matrices(model.graph), self._chosen(model.graph)
        for pattern in self.keep:
            matched = [name for name in matrices if re.fullmatch(pattern, name)]
            if not matched:
                listed = ", ".join(matrices[:20]) or "none"
                preview.problem("keep", f"{pattern} matches no matrix; the model has: {listed}")
            elif lost := next((name for name in matched if chosen[name] != pattern), None):
                preview.warn("keep", f"{lost} follows {chosen[lost]}, which sorts before {pattern}")
        graph = factored(model.graph, dict.fromkeys(chosen))
        preview.makes_model(
            preview.declared.writes[OUTPUT_MODEL], replace(model, graph=graph, origin="svd")
        )

    def run(self, job: Job) -> SvdResult:
        model = job.model()
        tensors, ranks = dict(model.tensors), {}
        for name, pattern in self._chosen(model.graph).items():
            factors = self._factor(name, tensors.pop(name), self.keep[pattern])
            tensors.update(zip(factor_names(name), factors, strict=True))
            ranks[name] = len(factors[1])
        smaller = replace(model, graph=factored(model.graph, ranks), tensors=tensors, origin="svd")
        before = sum(node.size for node in model.graph.parameters)
        saved = save_changed(job, smaller)
        return SvdResult(**asdict(saved), parameters_before=before, ranks=ranks)

    def _chosen(self, graph: Graph) -> dict[str, str]:
        """Each matrix to factor, and the expression that chose it."""
        chosen = {}
        for name in _matrices(graph):
            if patterns := [pattern for pattern in self.keep if re.fullmatch(pattern, name)]:
                chosen[name] = min(patterns)
        return chosen

    def _factor(self, name: str, matrix: Array, energy: float) -> tuple[Array, Array]:
        if not np.isfinite(matrix).all():
            raise ExpctlError(f"{name} cannot be factored, because it is not finite")
        start = time.monotonic()
        u, v = low_rank(matrix, energy, self.align)
        share = 100 * (u.size + v.size) / matrix.size
        seconds = time.monotonic() - start
        log.info(_REPORT, *matrix.shape, name, seconds, 100 * energy, len(v), share)
        if share >= 100:
            log.warning("%s gets no smaller; lower keep or align, or leave it out", name)
        return u, v


def _matrices(graph: Graph) -> list[str]:
    """The parameters that are matrices, or whose shape is not known yet."""
    return [
        node.name
        for node in graph.parameters
        if node.shape is None or (len(node.shape) == 2 and min(node.shape) > 1)
    ]
