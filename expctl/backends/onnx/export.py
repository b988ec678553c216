"""From a model to an ONNX file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from expctl.backends.onnx import (  # noqa: F401
    criteria,
    elementwise,
    images,
    randomness,
    sequences,
    shapes,
)
from expctl.backends.onnx.loops import scan
from expctl.backends.onnx.site import Site, Tensor, Timeline, has_translation, translate
from expctl.backends.onnx.writer import FLOAT, INT64, Writer
from expctl.backends.signature import Signature, class_names, dims
from expctl.graph.decomposition import decomposed
from expctl.graph.graph import Graph
from expctl.graph.loops import Loop, node_stages, nodes_and_loops
from expctl.graph.model import Model
from expctl.graph.node import Node

OPSET, IR_VERSION = 18, 8
MAX_BYTES = 2 * 10**9
"""The most that the weights can take, since a protobuf message holds less than 2 GiB."""

_UNBOUNDED = np.iinfo(np.int64).max


def untranslatable(graph: Graph, outputs: Sequence[str]) -> list[Node]:
    """The nodes, or parts of composed ones, that the outputs need and ONNX cannot compute."""
    return [
        node
        for node in _computed(graph, outputs).values()
        if not (node.is_input or node.is_stored or node.definition.is_composed)
        and not has_translation(node.definition)
    ]


def _computed(graph: Graph, outputs: Sequence[str]) -> dict[str, Node]:
    needed = (replace(n, inputs=()) if n.is_stored else n for n in graph.needed(outputs))
    return decomposed(needed, training=False, is_native=has_translation)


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
        self.outputs = [node.name for node in signature.outputs]
        self.nodes = _computed(model.graph, self.outputs)
        self.values = {x.name: Tensor(x.name, x.known_shape, _lead(x)) for x in signature.inputs}
        self.timelines: dict[str | None, Timeline] = {}
        self.batch = (
            self.write("Shape", signature.inputs[0].name, end=1)
            if signature.inputs
            else self.write.constant([1])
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
        for each in nodes_and_loops(node_stages(self.nodes), self.outputs):
            if isinstance(each, Loop):
                self.values |= scan(each, self.values, self._site)
            elif not each.is_input:
                self.values[each.name] = self._value(each)
        return self._declare_outputs()

    def _site(self, node: Node) -> Site:
        inputs = [self.nodes[name] for name in node.inputs]
        return Site(self.write, node, inputs, self.batch, self.timelines)

    def _value(self, node: Node) -> Tensor:
        if node.is_stored:
            array = self.model.tensors[node.name].astype(np.float32)
            return Tensor(self.write.constant(array, f"{node.name}/value"), node.known_shape, 0)
        return translate(self._site(node), [self.values[name] for name in node.inputs])

    def _declare_outputs(self) -> list[ValueInfoProto]:
        declared = []
        for node in self.signature.outputs:
            site, value = self._site(self.nodes[node.name]), self.values[node.name]
            if not node.is_input:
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
