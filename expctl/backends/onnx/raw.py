"""Puts a model's encoders before its ONNX graph, so that the file takes raw columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from expctl.backends.onnx.writer import FLOAT, INT64, Writer
from expctl.backends.signature import Dims, Signature
from expctl.core.errors import ExpctlError
from expctl.core.streams import Shape
from expctl.data.encoders.base import Encoder

_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 2
_TYPE_NAMES: dict[int, str] = {FLOAT: "float32", INT64: "int64", TensorProto.STRING: "string"}


@dataclass
class RawModel:
    proto: ModelProto
    inputs: dict[str, list[str]]
    """The file's inputs that each stream is made of."""
    still_encoded: list[str]
    """The streams whose encoders ONNX cannot hold. Each stays an input."""


def with_raw_inputs(
    proto: ModelProto,
    signature: Signature,
    encoders: Mapping[str, Encoder[Any, Any]],
    missing_numbers: Sequence[float],
) -> RawModel:
    """`proto` is what `to_onnx` gives, and is changed. `missing_numbers` stand for empty cells."""
    graph, front = proto.graph, _Front(missing_numbers)
    declared = {value.name: value for value in graph.input}
    results = {value.name: value for value in graph.output}
    # A column may bear the name of a stream or of an output, so those move out of its way.
    inner = {name: f"{name}/inner" for name in (*encoders, *results)}
    _rename(graph, inner)
    inputs, still_encoded = {}, []
    for node in signature.inputs:
        stream = _StreamInputs(front, node.axis if node.is_sequence else None)
        several_rows = "horizon" in encoders[node.name].stream.encoding
        if several_rows or (encoded := encoders[node.name].to_onnx(stream)) is None:
            encoded = stream.declare(node.name, FLOAT, node.known_shape)
            still_encoded.append(node.name)
        front.name(encoded, inner[node.name])
        inputs[node.name] = stream.names
    front.write.nodes += graph.node
    outputs = [front.answer(value, inner[name], results) for name, value in results.items()]
    for name in signature.lengths_in:
        if front.inputs.setdefault(name, declared[name]) is not declared[name]:
            raise ExpctlError(f"the column {name} has the name of the sequences' lengths")
    front.write.constants |= {tensor.name: tensor for tensor in graph.initializer}
    graph.CopyFrom(front.write.graph(graph.name, list(front.inputs.values()), outputs))
    proto.opset_import.append(helper.make_opsetid(_ML_DOMAIN, _ML_OPSET))
    return RawModel(proto, inputs, still_encoded)


def described(values: Iterable[ValueInfoProto]) -> dict[str, str]:
    """The type and shape of each input or output, as in `float32 [batch, 3]`."""
    found = {}
    for value in values:
        tensor = value.type.tensor_type
        kind = _TYPE_NAMES[tensor.elem_type]
        sizes = (str(dim.dim_param or dim.dim_value or "batch") for dim in tensor.shape.dim)
        found[value.name] = f"{kind} [{', '.join(sizes)}]"
    return found


@dataclass
class _Front:
    """The nodes and inputs that are put around the network."""

    missing_numbers: Sequence[float]
    write: Writer = field(default_factory=lambda: Writer("/raw"))
    inputs: dict[str, ValueInfoProto] = field(default_factory=dict)
    malformed: str | None = None
    """A tensor that marks the records which get no answer."""

    def name(self, tensor: str, name: str) -> None:
        self.write.nodes.append(helper.make_node("Identity", [tensor], [name]))

    def answer(self, value: ValueInfoProto, tensor: str, taken: Iterable[str]) -> ValueInfoProto:
        """An output, under a name that no input has."""
        kind, output = value.type.tensor_type, ValueInfoProto()
        output.CopyFrom(value)
        while output.name in self.inputs or (output.name != value.name and output.name in taken):
            output.name += "_"
        per_record = bool(kind.shape.dim) and kind.shape.dim[0].dim_param == "batch"
        if self.malformed and per_record and kind.elem_type == FLOAT:
            marks = self.write("Reshape", self.malformed, [-1, *[1] * (len(kind.shape.dim) - 1)])
            tensor = self.write("Where", marks, np.nan, tensor)
        self.name(tensor, output.name)
        return output


@dataclass
class _StreamInputs:
    """The `RawInputs` of one stream."""

    front: _Front
    axis: str | None
    names: list[str] = field(default_factory=list)

    @property
    def _leading(self) -> Dims:
        return ["batch"] if self.axis is None else ["batch", self.axis]

    def __call__(self, op: str, /, *inputs: Any, **attrs: Any) -> str:
        return self.front.write(op, *inputs, **attrs)

    def declare(self, name: str, kind: int, shape: Shape) -> str:
        value = helper.make_tensor_value_info(name, kind, [*self._leading, *shape])
        if self.front.inputs.setdefault(name, value) != value:
            raise ExpctlError(f"two streams read {name} in different ways, but an input has one")
        self.names.append(name)
        return name

    def numbers(self, name: str, shape: Shape = ()) -> str:
        values = self.declare(name, FLOAT, shape)
        for mark in self.front.missing_numbers:
            values = self("Where", self("Equal", values, float(mark)), np.nan, values)
        return values

    def text(self, name: str) -> str:
        return self.declare(name, TensorProto.STRING, ())

    def seconds(self, name: str) -> str:
        return self.declare(name, INT64, ())

    def to_float(self, values: str) -> str:
        return self.front.write.to_float(values)

    def places(self, text: str, known: Mapping[str, int], default: int) -> str:
        known = known or {"": default}
        table = {"keys_strings": list(known), "values_int64s": list(known.values())}
        return self("LabelEncoder", text, domain=_ML_DOMAIN, default_int64=default, **table)

    def one_hot(self, places: str, size: int) -> str:
        hot = self("Equal", self("Unsqueeze", places, [-1]), np.arange(size))
        return self.to_float(hot)

    def shaped(self, values: str, shape: Shape) -> str:
        return self("Reshape", values, [*[0] * len(self._leading), *shape])

    def refuse(self, marks: str) -> None:
        flags = self.shaped(self.to_float(marks), (-1,))
        flags = self("ReduceMax", flags, [-1], keepdims=0)
        if self.axis is not None:  # Padding may hold anything.
            count = self("Squeeze", self("Shape", flags, start=1, end=2))
            lengths = self("Unsqueeze", f"{self.axis}_lengths", [-1])
            within = self.to_float(self("Less", self("Range", 0, count, 1), lengths))
            flags = self("ReduceMax", self("Mul", flags, within), [-1], keepdims=0)
        found, before = self("Greater", flags, 0.0), self.front.malformed
        self.front.malformed = found if before is None else self("Or", before, found)


def _rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    for node in _all_nodes(graph):
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)
