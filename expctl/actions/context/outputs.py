"""The output of the actions that change a model and save it as another."""

import logging

from expctl.actions.context.command import CommandSpec
from expctl.actions.context.job import Job
from expctl.actions.context.results import ChangedModel
from expctl.graph.model import Model, save_model
from expctl.runs.records.stored import MODEL_SUFFIX

log = logging.getLogger(__name__)

OUTPUT_MODEL = "output_model_path"


def output_model(command: CommandSpec, path: str | None) -> dict[str, str]:
    """The `writes` of a command whose `output_model_path` is this."""
    return {OUTPUT_MODEL: path or command.default_path(MODEL_SUFFIX)}


def save_changed(job: Job, model: Model) -> ChangedModel:
    """Save a changed model at the declared `output_model_path`."""
    path = job.declared.writes[OUTPUT_MODEL]
    save_model(path, model)
    parameters = sum(node.size for node in model.graph.parameters)
    log.info("Saved %s, with %s parameters", path, f"{parameters:,}")
    return ChangedModel(job.model_path, [path], parameters)
