"""`export.inputs: raw`: an ONNX file that encodes its own inputs."""

import json
import logging

from expctl.actions.context.job import Job
from expctl.actions.context.results import WrittenFiles
from expctl.actions.context.stored_models import with_reader_keys
from expctl.backends.onnx.export import to_onnx
from expctl.backends.onnx.raw import described, with_raw_inputs
from expctl.backends.signature import Signature
from expctl.core.errors import ExpctlError
from expctl.core.files import write_file
from expctl.data.formats.table.numbers import marks_as_numbers
from expctl.data.trained_reader import TrainedReader
from expctl.graph.analysis.classes import labels_of
from expctl.graph.analysis.roles import stream_roles
from expctl.graph.model import Model

log = logging.getLogger(__name__)


def export_raw(job: Job, model: Model, nodes: list[str]) -> WrittenFiles:
    """The ONNX file with the encoders in it, and beside it what its caller must know."""

    path, beside = job.declared.writes["output_path"], job.declared.writes["inputs"]
    model = with_reader_keys(model, job.model_path) if job.model_path else model
    signature = Signature.of(model.graph, nodes)
    if not (streams := {node.name: model.streams[node.name] for node in signature.inputs}):
        raise ExpctlError(f"{', '.join(nodes)} does not depend on any data; use inputs: streams")
    reader = TrainedReader(streams, stream_roles(model.graph), "float")
    marks = marks_as_numbers([str(mark) for mark in dict(reader.reader)["missing_values"]])
    encoders = reader.encoders()
    raw = with_raw_inputs(to_onnx(model, nodes), signature, encoders, marks)
    inputs, outputs = described(raw.proto.graph.input), described(raw.proto.graph.output)
    left = {name: steps for name in streams if (steps := reader.parsing_steps(name))}
    for name, stream in streams.items():
        if name in raw.still_encoded:
            tool = encoders[name].chosen_by or "encoder"
            step = f"apply its {tool}, which is stored under streams.{name}.encoding"
        elif "dates" in stream.encoding:
            step = "give each date as seconds since 1970, by the clock as it is written"
        else:
            continue
        left[name] = f"{left[name]}, then {step}" if name in left else step
    notes = {
        "inputs": inputs,
        "outputs": outputs,
        "classes": {name: labels for name in nodes if (labels := labels_of(model, name))},
        "streams": {
            name: {"inputs": raw.inputs[name], "caller": left.get(name)}
            | {"keys": reader.reader.streams[name].model_dump(mode="json", exclude_defaults=True)}
            | {"labels": stream.labels, "encoding": stream.encoding}
            for name, stream in streams.items()
        },
    }
    write_file(path, raw.proto.SerializeToString())
    write_file(beside, json.dumps(notes, ensure_ascii=False, indent=1).encode())
    listed = (
        ", ".join(f"{name} {kind}" for name, kind in each.items()) for each in (inputs, outputs)
    )
    log.info("Exported %s: %.2000s -> %s", path, *listed)
    log.info("Its inputs and classes are described beside it, in %s", beside)
    for name, steps in left.items():
        log.warning("for %s, ONNX leaves it to its caller to %s; see %s", name, steps, beside)
    return WrittenFiles(job.model_path, [path, beside])
