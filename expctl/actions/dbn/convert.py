"""`convert_dbn`: a model from a DBN file."""

import logging
from math import prod

from expctl.actions.base import Action, Command
from expctl.actions.context.best import parse_best
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Deferred, Preview
from expctl.actions.dbn.file import OUTPUT_LAYER, read_dbn
from expctl.actions.dbn.to_model import model_of
from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath
from expctl.core.settings import stored_type
from expctl.graph.model import Model, save_model
from expctl.runs.monitor import Result

log = logging.getLogger(__name__)


class ConvertDbn(Action):
    """Write `model_path` from a DBN file, with sigmoid layers and CNTK's node names."""

    dbn_path: FilePath
    """The file to read. If it has no output layer, the stream `labels` gives a fresh one's size."""

    def check(self, preview: Preview) -> None:
        path = preview.command.model_path
        if path is None or parse_best(path):
            raise preview.refusal("model_path", "must name the file to write")
        preview.writes("model_path", path)
        if not preview.reads("dbn_path", self.dbn_path):
            raise Deferred
        try:
            model = self._model(preview.command)
        except ExpctlError as error:
            raise preview.refusal("dbn_path", str(error)) from error
        preview.makes_model(path, Model(model.graph, {}, model.streams))

    def run(self, job: Job) -> Result:
        model, path = self._model(job.command), job.command.model_path
        assert path is not None
        save_model(path, model)
        log.info("Converted %s to %s", self.dbn_path, path)
        return {"files": [path], "parameters": sum(n.size for n in model.graph.parameters)}

    def _model(self, command: Command) -> Model:
        dbn, classes = read_dbn(self.dbn_path), None
        if dbn.layers[-1].kind != OUTPUT_LAYER:
            labels = command.reader.streams.get("labels")
            if labels is None or labels.shape is None:
                message = "has no output layer; give reader.streams.labels.shape to add one"
                raise ExpctlError(f"{self.dbn_path} {message}")
            classes = prod(labels.shape)
        settings = command.settings
        return model_of(dbn, classes, settings.seed, stored_type(settings.precision))
