"""`bnstat`: estimate a model's batch-norm statistics afresh."""

import logging
from dataclasses import asdict, dataclass, replace

import numpy as np
from pydantic import NonNegativeInt

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.networks import source_for
from expctl.actions.context.outputs import OUTPUT_MODEL, output_model, save_changed
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ChangedModel, ResultFields
from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath
from expctl.graph.graph import Graph
from expctl.graph.ops.stateful import batch_normalize

logger = logging.getLogger(__name__)


def _norms(graph: Graph) -> list[str]:
    return [node.name for node in graph if node.is_a(batch_normalize)]


@dataclass(frozen=True)
class BnStatResult(ChangedModel):
    """A model with new statistics, and how many samples gave them."""

    samples: int


class BnStat(Action):
    """Replace each batch norm's running statistics by exact ones, from the input side onward."""

    all_ranks = True
    computes = True

    data: str = "train"
    """The data set to measure."""
    epoch_size: NonNegativeInt = 0
    """Use only so many first samples; 0 is all."""
    output_model_path: FilePath | None = None
    """Default: `${run_dir}/<command>.safetensors`."""

    def declare(self, command: CommandSpec) -> Declaration:
        writes = output_model(command, self.output_model_path)
        return Declaration(nodes=_norms, data=self.data, writes=writes)

    def check(self, preview: Preview) -> None:
        model = preview.model()
        preview.makes_model(preview.declared.writes[OUTPUT_MODEL], model)
        if not _norms(model.graph):
            preview.problem("model_path", "the model has no batch_norm")

    def run(self, job: Job) -> ResultFields:
        saved = job.model()
        model, data = job.data(saved)
        assert data is not None
        tensors = dict(model.tensors)
        for name in _norms(model.graph):
            x, _, _, mean, variance, count = model.graph[name].inputs
            sizes = {x: model.graph[mean].size}
            found = job.evaluation.moments(
                replace(model, tensors=tensors), data, sizes, self.epoch_size
            )[x]
            samples = found.count * sizes[x] // model.graph[x].size
            if found.count < 2:
                raise ExpctlError(
                    f"{model.graph[name].owner} gets one sample, which has no variance; "
                    "give bnstat more data, or a larger epoch_size"
                )
            unbiased = found.variance * found.count / (found.count - 1)
            for part, value in ((mean, found.mean), (variance, unbiased), (count, samples)):
                tensors[part] = np.reshape(value, tensors[part].shape).astype(tensors[part].dtype)
            logger.info("Estimated %s from %d samples.", model.graph[name].owner, samples)
        if not job.communicator.is_main:
            return ResultFields()
        seen = source_for(job.source, model).training_on(self.data, data.streams, data)
        trained_on = saved.trained_on + (seen,) * (seen not in saved.trained_on)
        changed = replace(saved, tensors=tensors, trained_on=trained_on)
        result = save_changed(job, changed)
        return BnStatResult(**asdict(result), samples=samples)
