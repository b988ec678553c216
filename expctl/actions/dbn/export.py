"""`export_dbn`: a DBN file from a model."""

import logging

from expctl.actions.base import Action, Command
from expctl.actions.context.job import Job
from expctl.actions.context.outputs import default_path
from expctl.actions.context.preview import Preview
from expctl.actions.dbn.file import dbn_bytes
from expctl.actions.dbn.from_model import Stack, dbn_of
from expctl.core.errors import ExpctlError
from expctl.core.files import write_file
from expctl.core.options import FilePath
from expctl.runs.monitor import Result

log = logging.getLogger(__name__)


class ExportDbn(Action):
    """Write a model of dense sigmoid layers as a DBN file, for CNTK's speech tools."""

    dbn_path: FilePath | None = None
    """The file to write. Default: `${run_dir}/<command>.dbn`."""

    def check(self, preview: Preview) -> None:
        preview.writes("dbn_path", self._path(preview.command))
        model = preview.model()
        try:
            Stack(model.graph)
        except ExpctlError as error:
            preview.problem("model_path", str(error))

    def run(self, job: Job) -> Result:
        dbn, path = dbn_of(job.model()), self._path(job.command)
        write_file(path, dbn_bytes(dbn))
        log.info("Wrote %d layers to %s", len(dbn.layers), path)
        return {"model": job.model_path, "files": [path]}

    def _path(self, command: Command) -> str:
        return self.dbn_path or default_path(command, ".dbn")
