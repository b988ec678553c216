"""`plot`: a picture of a model's graph."""

import logging
import shutil
import subprocess
from pathlib import Path

from pydantic import field_validator

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.core.errors import ExpctlError
from expctl.core.files import write_file
from expctl.core.options import FilePath
from expctl.graph.drawing import dot

log = logging.getLogger(__name__)

_NO_GRAPHVIZ = (
    "SVG and PNG need Graphviz's dot, which is not on the PATH; install it "
    "(apt install graphviz, or brew install graphviz), or write a .dot file"
)


class Plot(Action):
    """Draw a model's named nodes, with their shapes, parameters and recurrences."""

    output_path: FilePath | None = None
    """Ends in `.dot`, or with Graphviz in `.svg` or `.png`. Default: `${run_dir}/<command>.dot`."""

    @field_validator("output_path")
    @classmethod
    def _known_kind(cls, path: str | None) -> str | None:
        if path is not None and _kind(path) not in ("dot", "svg", "png"):
            raise ValueError("must end in .dot, .svg or .png")
        return path

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(writes={"output_path": self.output_path or command.default_path(".dot")})

    def check(self, preview: Preview) -> None:
        path = preview.declared.writes["output_path"]
        if _kind(path) != "dot" and not shutil.which("dot"):
            preview.problem("output_path", _NO_GRAPHVIZ)

    def run(self, job: Job) -> WrittenFiles:
        model = job.model()
        path, text = job.declared.writes["output_path"], dot(model.graph)
        write_file(path, text if _kind(path) == "dot" else _rendered(text, _kind(path)))
        log.info("Drew %s", path)
        return WrittenFiles(job.model_path, [path])


def _kind(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _rendered(text: str, kind: str) -> bytes:
    try:
        done = subprocess.run(["dot", f"-T{kind}"], input=text.encode(), capture_output=True)
    except OSError as error:
        raise ExpctlError(_NO_GRAPHVIZ) from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:]
        raise ExpctlError(f"Graphviz failed with status {done.returncode}: {reason}")
    return done.stdout
