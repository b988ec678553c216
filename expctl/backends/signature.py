"""The inputs and outputs of an exported model, which are the same in every format.

Values are float32: [batch, ...] per record, and [batch, time, ...] for sequences, which are padded
at the end. Lengths are int64, [batch].
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from expctl.graph.functions import RECORD
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node

Dims = list[str | int]
"""A free size goes by a name."""


@dataclass(frozen=True)
class Signature:
    inputs: Sequence[Node]
    outputs: Sequence[Node]

    @classmethod
    def of(cls, graph: Graph, outputs: Sequence[str]) -> "Signature":
        return cls([graph[name] for name in graph.inputs(outputs)], [graph[n] for n in outputs])

    @property
    def lengths_in(self) -> dict[str, Node]:
        """The input for each sequence axis, with a stream on that axis. ONNX has a default."""
        return {f"{x.axis}_lengths": x for x in self.inputs if x.is_sequence}

    @property
    def lengths_out(self) -> dict[str, Node]:
        """The extra output for each sequence that is not as long as an input."""
        given = {x.axis for x in self.inputs}
        return {
            f"{y.name}_lengths": y for y in self.outputs if y.is_sequence and y.axis not in given
        }

    def __str__(self) -> str:
        def listed(nodes: Sequence[Node], lengths: Sequence[str]) -> str:
            values = [f"{x.name} [{', '.join(map(str, dims(x)))}]" for x in nodes]
            return ", ".join([*values, *(f"{name} [batch]" for name in lengths)]) or "nothing"

        given = listed(self.inputs, list(self.lengths_in))
        return f"{given} -> {listed(self.outputs, list(self.lengths_out))}"


def dims(node: Node) -> Dims:
    free = [] if node.axis is None else ["batch"] if node.axis == RECORD else ["batch", node.axis]
    return [*free, *node.known_shape]


def class_names(model: Model) -> str | None:
    """The classes or words of each one-hot stream as a JSON object, if the model knows any."""
    labels = {name: stream.labels for name, stream in model.streams.items() if stream.labels}
    return json.dumps(labels, ensure_ascii=False) if labels else None
