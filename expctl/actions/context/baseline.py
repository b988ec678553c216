"""Finds the training labels from which a command's model gets its baseline."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from expctl.actions.context.job import Job
from expctl.actions.context.networks import source_for
from expctl.core.errors import ExpctlError
from expctl.data.dataset import DataSet
from expctl.evaluation.baseline import Baseline, TrainingLabels
from expctl.graph.model import Model

log = logging.getLogger(__name__)


def with_baseline(job: Job, model: Model, nodes: Sequence[str]) -> tuple[Model, dict[str, str]]:
    """The model with a twin for each node that has a baseline, and the twins' names."""
    baseline = Baseline(model.graph, nodes)
    if not baseline.streams:
        return model, {}
    try:
        data = _training_data(job, model)
        reading = replace(model, graph=model.graph.reading(data.streams))
        return baseline.added(
            TrainingLabels(job.evaluation, reading, data.only(baseline.streams)), model
        )
    except ExpctlError as error:
        log.info("There is no baseline without the training labels: %s.", str(error).rstrip("."))
        return model, {}


def _training_data(job: Job, model: Model) -> DataSet:
    """The model's training data, with the streams that a training reads, so its cache serves."""
    source, training = source_for(job.source, model), next(reversed(model.trained_on), None)
    data_set = training.data_set if training else "train"
    names = model.graph.inputs(model.graph.reported[:1])
    if data_set not in source.data_sets:
        raise ExpctlError(f"the reader has no data set {data_set}")
    if training and training.content not in (None, source.content(data_set, names)):
        raise ExpctlError(f"{source.main_path(data_set)} is not what the model was trained on")
    return source.open(data_set, {name: model.streams[name] for name in names})
