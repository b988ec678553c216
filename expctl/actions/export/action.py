"""`export`: a model's outputs as ONNX or as a TensorFlow SavedModel."""

import logging
import re
from importlib.util import find_spec
from keyword import iskeyword
from math import prod
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from expctl import backends
from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.backends.signature import Signature
from expctl.core.errors import ExpctlError
from expctl.core.files import replacing_folder, write_file
from expctl.core.options import FilePath, OneOrMore
from expctl.graph.graph import Graph
from expctl.graph.model import Model

log = logging.getLogger(__name__)

_SAVED_MODEL_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


class Export(Action):
    """Write what computes a model's outputs, for any batch size and sequence length."""

    output_path: FilePath | None = None
    """An `.onnx` file, or a folder for a SavedModel. Default: `${run_dir}/<command>.onnx`."""
    format: Literal["onnx", "saved_model"] | None = None
    """Default: saved_model if `output_path` has no suffix, else onnx."""
    output_nodes: OneOrMore[str] = ()
    """The nodes to export. Default: the network's `outputs`."""
    inputs: Literal["streams", "raw"] = "streams"
    """raw: the ONNX file takes a table's columns, words or pixels, and encodes them itself."""

    @model_validator(mode="after")
    def _suffix_fits(self) -> Self:
        suffix = Path(self.output_path or "").suffix.lower()
        if self.format is None and suffix not in ("", ".onnx"):
            raise ValueError(f"{suffix} is not .onnx; end output_path in that, or give the format")
        if self.format == "saved_model" and suffix == ".onnx":
            raise ValueError("output_path ends in .onnx, but the format is saved_model")
        if self.inputs == "raw" and not self._is_onnx:
            raise ValueError("inputs: raw is for ONNX; end output_path in .onnx")
        return self

    @property
    def _is_onnx(self) -> bool:
        if self.format is None:
            return self.output_path is None or bool(Path(self.output_path).suffix)
        return self.format == "onnx"

    def declare(self, command: CommandSpec) -> Declaration:
        path = self.output_path or command.default_path(".onnx" if self._is_onnx else "")
        writes = {"output_path": path}
        if self.inputs == "raw":
            writes["inputs"] = str(Path(path).with_suffix(".inputs.json"))
        return Declaration(nodes=self._nodes, writes=writes, writes_folders=not self._is_onnx)

    def check(self, preview: Preview) -> None:
        if not self._is_onnx:
            if obstacle := _obstacle(Path(preview.declared.writes["output_path"])):
                preview.problem("output_path", obstacle)
        elif not find_spec("onnx"):
            message = "ONNX needs the onnx package; install expctl with its onnx extra"
            raise preview.refusal("format", message)
        model = preview.model()
        if not self._nodes(model.graph):
            raise preview.refusal("output_nodes", "name the nodes here or in network.outputs")
        nodes = preview.nodes("output_nodes", model, self._nodes(model.graph))
        signature = Signature.of(model.graph, nodes)
        for name in {*signature.lengths_in, *signature.lengths_out}:
            if name in (node.name for node in (*signature.inputs, *signature.outputs)):
                preview.problem("output_nodes", f"{name} is needed for lengths; rename that node")
        if self._is_onnx:
            _check_onnx(preview, model.graph, nodes)
        else:
            _check_saved_model(preview, signature)

    def run(self, job: Job) -> WrittenFiles:
        model, path = job.model(), job.declared.writes["output_path"]
        nodes = self._nodes(model.graph)
        for node in model.graph.needed(nodes):
            if node.is_stored and node.name not in model.tensors:
                raise ExpctlError(f"{node.owner} has no statistics yet; train the model first")
        if self.inputs == "raw":
            from expctl.actions.export.raw import export_raw

            return export_raw(job, model, nodes)
        if self._is_onnx:
            from expctl.backends.onnx.export import to_onnx

            write_file(path, to_onnx(model, nodes).SerializeToString())
        else:
            backends.start(job.command.settings, job.communicator)
            _replace_saved_model(Path(path), model, nodes)
        log.info("Exported %s: %s", path, Signature.of(model.graph, nodes))
        return WrittenFiles(job.model_path, [path])

    def _nodes(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys(self.output_nodes or graph.outputs))


def _check_onnx(preview: Preview, graph: Graph, nodes: list[str]) -> None:
    from expctl.backends.onnx.export import MAX_BYTES, untranslatable

    for node in untranslatable(graph, nodes):
        message = f"{node.owner} uses {node.op}, which has no ONNX form"
        preview.problem("output_nodes", f"{message}; export other nodes, or a saved_model")
    size = 4 * sum(prod(node.shape or ()) for node in graph.needed(nodes) if node.is_stored)
    if size > MAX_BYTES:
        message = f"the weights take {size / 1e9:.1f} GB and an ONNX file holds 2; use saved_model"
        preview.problem("format", message)


def _check_saved_model(preview: Preview, signature: Signature) -> None:
    for name in (*(node.name for node in signature.inputs), *signature.lengths_in):
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or iskeyword(name) or name == "self":
            message = f"TensorFlow does not take {name!r} as an input's name"
            preview.problem("format", f"{message}; rename it with edit, or export to ONNX")


def _obstacle(folder: Path) -> str | None:
    """Why a SavedModel cannot take the place of what is there."""
    if folder.is_file():
        return f"{folder} is a file, but a SavedModel is a folder"
    held = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    if held and not {"saved_model.pb"} <= held <= _SAVED_MODEL_PARTS:
        return f"{folder} holds more than a SavedModel; choose a folder of its own"
    return None


def _replace_saved_model(folder: Path, model: Model, nodes: list[str]) -> None:
    """Write a SavedModel. The old folder stays whole until the new one is."""
    from expctl.backends.tf.export import save_saved_model

    if obstacle := _obstacle(folder):
        raise ExpctlError(obstacle)
    with replacing_folder(folder) as scratch:
        save_saved_model(scratch, model, nodes)
