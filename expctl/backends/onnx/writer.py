"""Collects ONNX nodes, and the constants that they use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


@dataclass
class Writer:
    """Calling it adds a node and gives the output's name.

    An input is a name, or numbers: whole ones become int64 and others float32.
    """

    owner: str = ""
    """What new names begin with."""
    nodes: list[NodeProto] = field(default_factory=list)
    constants: dict[str, TensorProto] = field(default_factory=dict)
    numbers: "count[int]" = field(default_factory=count)

    def __call__(self, op: str, /, *inputs: Any, **attrs: Any) -> str:
        return self.several(1, op, *inputs, **attrs)[0]

    def several(self, results: int, op: str, /, *inputs: Any, **attrs: Any) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [self.fresh(op) for _ in range(results)]
        self.nodes.append(helper.make_node(op, names, outputs, outputs[0], **attrs))
        return outputs

    def fresh(self, kind: str) -> str:
        """A new name. It has a slash, as no node's has, so it is not that of an input or output."""
        return f"{self.owner}/{kind}_{next(self.numbers)}"

    def constant(self, value: Any, name: str | None = None) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.size and array.dtype.kind == "f" else np.int64)
        small = f"/{array.dtype}{array.tolist()}".replace(" ", "") if array.size <= 8 else None
        name = name or small or self.fresh("Constant")
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def inner(self) -> "Writer":
        """A writer for the body of a loop, which sees the names and constants outside it."""
        return Writer(self.owner, [], self.constants, self.numbers)

    def graph(
        self, name: str, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        """The nodes and constants that the outputs need. Runtimes warn of any others."""
        used, kept = {value.name for value in (*inputs, *outputs)}, []
        for node in reversed(self.nodes):
            if not used.isdisjoint(node.output):
                kept.append(node)
                inner = [each for attribute in node.attribute for each in attribute.g.node]
                used.update(x for each in (node, *inner) for x in each.input)
        constants = [tensor for key, tensor in self.constants.items() if key in used]
        return helper.make_graph(kept[::-1], name, inputs, outputs, constants)

    def to_float(self, x: str) -> str:
        return self("Cast", x, to=FLOAT)

    def holds(self, x: str) -> str:
        """Where x is not 0."""
        return self("Not", self("Equal", x, 0.0))
