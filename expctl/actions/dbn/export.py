"""`export_dbn`: a DBN file from a model."""

import logging

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.actions.dbn.file import dbn_bytes
from expctl.actions.dbn.from_model import Stack, dbn_of
from expctl.core.errors import ExpctlError
from expctl.core.files import write_file
from expctl.core.options import FilePath

log = logging.getLogger(__name__)


class ExportDbn(Action):
    """Write a model of dense sigmoid layers as a DBN file, for CNTK's speech tools."""

    dbn_path: FilePath | None = None
    """The file to write. Default: `${run_dir}/<command>.dbn`."""

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(writes={"dbn_path": self.dbn_path or command.default_path(".dbn")})

    def check(self, preview: Preview) -> None:
        model = preview.model()
        try:
            Stack(model.graph)
        except ExpctlError as error:
            preview.problem("model_path", str(error))

    def run(self, job: Job) -> WrittenFiles:
        dbn, path = dbn_of(job.model()), job.declared.writes["dbn_path"]
        write_file(path, dbn_bytes(dbn))
        log.info("Wrote %d layers to %s", len(dbn.layers), path)
        return WrittenFiles(job.model_path, [path])
