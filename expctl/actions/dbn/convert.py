"""`convert_dbn`: a model from a DBN file."""

import logging
from dataclasses import dataclass
from math import prod

from expctl.actions.base import Action
from expctl.actions.context.best import parse_best
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Deferred, Preview
from expctl.actions.context.results import ResultFields
from expctl.actions.dbn.file import OUTPUT_LAYER, read_dbn
from expctl.actions.dbn.to_model import model_of
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.options import FilePath
from expctl.core.settings import stored_type
from expctl.graph.model import Model, save_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConvertedModel(ResultFields):
    """The model that was made of a DBN file."""

    files: list[str]
    parameters: int


class ConvertDbn(Action):
    """Write `model_path` from a DBN file, with sigmoid layers and CNTK's node names."""

    dbn_path: FilePath
    """The file to read. If it has no output layer, the stream `labels` gives a fresh one's size."""

    def declare(self, command: CommandSpec) -> Declaration:
        path = command.model_path
        if path is None or parse_best(path):
            raise Refusal.of(f"{command.name}.model_path", "must name the file to write")
        reads = {"dbn_path": self.dbn_path}
        return Declaration(model=False, reads=reads, writes={"model_path": path})

    def check(self, preview: Preview) -> None:
        if not preview.files_read:
            raise Deferred
        try:
            model = self._model(preview.command)
        except ExpctlError as error:
            raise preview.refusal("dbn_path", str(error)) from error
        preview.makes_model(
            preview.declared.writes["model_path"], Model(model.graph, {}, model.streams)
        )

    def run(self, job: Job) -> ConvertedModel:
        model, path = self._model(job.command), job.declared.writes["model_path"]
        save_model(path, model)
        log.info("Converted %s to %s", self.dbn_path, path)
        return ConvertedModel([path], sum(node.size for node in model.graph.parameters))

    def _model(self, command: CommandSpec) -> Model:
        dbn, classes = read_dbn(self.dbn_path), None
        if dbn.layers[-1].kind != OUTPUT_LAYER:
            labels = command.reader.streams.get("labels")
            if labels is None or labels.shape is None:
                message = "has no output layer; give reader.streams.labels.shape to add one"
                raise ExpctlError(f"{self.dbn_path} {message}")
            classes = prod(labels.shape)
        settings = command.settings
        return model_of(dbn, classes, settings.seed, stored_type(settings.precision))
