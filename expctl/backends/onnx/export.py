"""From a model to an ONNX file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from expctl.backends.onnx import criteria, elementwise, images, sequences, shapes  # noqa: F401
from expctl.backends.onnx.loops import scan
from expctl.backends.onnx.site import TRANSLATIONS, Site, Tensor, Timeline, translate
from expctl.backends.onnx.writer import FLOAT, INT64, Writer
from expctl.backends.signature import Signature, class_names, dims
from expctl.graph.graph import Graph
from expctl.graph.inference import crossing, is_loop, node_stages
from expctl.graph.model import Model
from expctl.graph.node import STORED, Node

OPSET, IR_VERSION = 18, 8
MAX_BYTES = 2 * 10**9
"""Of the weights, since a protobuf message holds less than 2 GiB."""

_UNBOUNDED = np.iinfo(np.int64).max


def untranslatable(graph: Graph, outputs: Sequence[str]) -> list[Node]:
    known = {*TRANSLATIONS, *STORED, "input"}
    return [node for node in graph.needed(outputs) if node.op not in known]


def to_onnx(model: Model, outputs: Sequence[str]) -> ModelProto:
    translation = _Translation(model, Signature.of(model.graph, outputs))
    proto = helper.make_model(
        translation.write.graph("expctl", translation.declare_inputs(), translation.run()),
        producer_name="expctl",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    if labels := class_names(model):
        helper.set_model_props(proto, {"labels": labels})
    return proto


class _Translation:
    def __init__(self, model: Model, signature: Signature) -> None:
        self.model, self.signature, self.write = model, signature, Writer()
        self.values = {x.name: Tensor(x.name, x.known_shape, _lead(x)) for x in signature.inputs}
        self.timelines: dict[str | None, Timeline] = {}
        self.batch = (
            self.write("Shape", signature.inputs[0].name, end=1) if signature.inputs else ""
        )

    def declare_inputs(self) -> list[ValueInfoProto]:
        w = self.write
        declared = [_declared(node) for node in self.signature.inputs]
        for name, node in self.signature.lengths_in.items():
            # A constant of an input's name is its default.
            w.constant([_UNBOUNDED], name)
            declared.append(helper.make_tensor_value_info(name, INT64, [None]))
            steps = w("Shape", node.name, start=1, end=2)
            lengths = w("Expand", w("Max", w("Min", name, steps), 0), self.batch)
            self.timelines[node.axis] = Timeline.of(w, lengths, steps)
        return declared

    def run(self) -> list[ValueInfoProto]:
        """Translate what the outputs need, and declare them."""
        outputs = [node.name for node in self.signature.outputs]
        needed = self.model.graph.needed(outputs)
        stages = node_stages(
            {n.name: replace(n, inputs=()) if n.op in STORED else n for n in needed}
        )
        shared = {*outputs, *crossing(stages)}
        for stage in stages:
            if is_loop(stage):
                self.values |= scan(stage, shared, self.values, self._site)
            elif stage[0].op != "input":
                self.values[stage[0].name] = self._value(stage[0])
        return self._declare_outputs()

    def _site(self, node: Node) -> Site:
        inputs = [self.model.graph[name] for name in node.inputs]
        return Site(self.write, node, inputs, self.batch, self.timelines)

    def _value(self, node: Node) -> Tensor:
        if node.op in STORED:
            array = self.model.tensors[node.name].astype(np.float32)
            return Tensor(self.write.constant(array, f"{node.name}/value"), node.known_shape, 0)
        return translate(self._site(node), [self.values[name] for name in node.inputs])

    def _declare_outputs(self) -> list[ValueInfoProto]:
        declared = []
        for node in self.signature.outputs:
            site, value = self._site(node), self.values[node.name]
            if node.op != "input":
                tensor = site.masked(value, site.timeline) if node.is_sequence else value.name
                self._name(tensor, node.name)
            declared.append(_declared(node))
        for name, node in self.signature.lengths_out.items():
            self._name(self.timelines[node.axis].lengths.name, name)
            declared.append(helper.make_tensor_value_info(name, INT64, ["batch"]))
        return declared

    def _name(self, tensor: str, name: str) -> None:
        self.write.nodes.append(helper.make_node("Identity", [tensor], [name], name))


def _lead(node: Node) -> int:
    return len(dims(node)) - len(node.known_shape)


def _declared(node: Node) -> ValueInfoProto:
    return helper.make_tensor_value_info(node.name, FLOAT, dims(node))
