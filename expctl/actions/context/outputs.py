"""Where actions put what they make. `config.overwrites` sees to it that no input is there."""

import logging
from pathlib import Path

from expctl.actions.base import Command
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.graph.model import Model, save_model
from expctl.runs.monitor import Result
from expctl.runs.records.stored import MODEL_SUFFIX

log = logging.getLogger(__name__)


def default_path(command: Command, suffix: str = "") -> str:
    """`${run_dir}/<command><suffix>`."""
    return str(Path(command.settings.run_dir or ".", command.name + suffix))


def data_files(preview: Preview, data_set: str) -> list[str]:
    """The files of a data set, or of the one that it is held out from."""
    files = preview.command.reader.files
    location = files.get(data_set) or files.get("train") or {}
    return [location] if isinstance(location, str) else list(location.values())


def declare_model(preview: Preview, output_model_path: str | None) -> str:
    """Where a changed model goes."""
    path = output_model_path or default_path(preview.command, MODEL_SUFFIX)
    preview.writes("output_model_path", path)
    return path


def save_changed(job: Job, output_model_path: str | None, model: Model) -> Result:
    """Save a changed model where `declare_model` said, and give the action's result."""
    path = output_model_path or default_path(job.command, MODEL_SUFFIX)
    save_model(path, model)
    parameters = sum(node.size for node in model.graph.parameters)
    log.info("Saved %s, with %s parameters", path, f"{parameters:,}")
    return {"model": job.model_path, "files": [path], "parameters": parameters}
