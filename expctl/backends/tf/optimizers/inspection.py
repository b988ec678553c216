"""One minibatch of a training step again, to see which values and gradients are not finite."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.step import Sighting, StepState
from expctl.backends.tf.feeds import Tensors
from expctl.backends.tf.frame import Frame
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.optimizers.chunks import Chunk
from expctl.backends.tf.optimizers.descent import Descent
from expctl.backends.tf.tracing import Traced
from expctl.backends.tf.values import Sparse, Value
from expctl.graph.functions import RECORD
from expctl.graph.node import Node

_Pick = Callable[[dict[str, Value], tf.Tensor], dict[str, Any]]
"""Picks what to look at, by node, from all nodes' values and the criterion's sum."""


@dataclass(frozen=True)
class Inspection:
    """Looks at one minibatch of a chunk that holds one update. Each look traces a function."""

    descent: Descent
    state: StepState
    chunk: Chunk
    minibatch: int

    def values(self) -> dict[str, Sighting]:
        return self._look(lambda values, _: values)

    def gradients(self, names: Sequence[str]) -> dict[str, Sighting]:
        """The criterion's gradient with respect to each of these nodes that it reaches."""

        def pick(values: dict[str, Value], criterion: tf.Tensor) -> dict[str, Any]:
            return dict(
                zip(names, tf.gradients(criterion, [values[n] for n in names]), strict=True)
            )

        return self._look(pick)

    def passes_back(self, node: Node, source: str) -> Sighting | None:
        """The part of an input's gradient that comes through one node."""

        def pick(values: dict[str, Value], criterion: tf.Tensor) -> dict[str, Any]:
            own = values[node.name]
            if (arriving := tf.gradients(criterion, own))[0] is None:
                return {}
            operands = [x for name in node.inputs if not isinstance(x := values[name], Sparse)]
            return {source: tf.gradients(own, values[source], arriving, stop_gradients=operands)[0]}

        return self._look(pick).get(source)

    def _look(self, pick: _Pick) -> dict[str, Sighting]:
        descent = self.descent
        nodes = {node.name: node for stage in descent.stages for node in stage}

        def body(state: StepState, chunk: Tensors) -> dict[str, Any]:
            numerics, carried = Numerics.of(descent.spec.precision), dict(state.carried)
            minibatch, update = tf.constant(self.minibatch), tf.constant(0)
            frame, inputs = descent.layout.open(chunk, minibatch, update, None, numerics, carried)
            values = lower(descent.stages, nodes, frame, inputs, state.weights)
            criterion = nodes[descent.objective.criterion]
            picked = pick(values, frame.total(criterion, values[criterion.name])[0])
            return {n: _summary(nodes[n], x, frame) for n, x in picked.items() if x is not None}

        specs = self.state.mapped(lambda x: tf.TensorSpec(x.shape, descent.layout.dtype))
        traced = Traced(body, [specs, descent.layout.specs()], False, "stepping")
        found = traced(self.state, self.chunk.tensors)
        return {name: _sighting(*map(np.asarray, parts)) for name, parts in found.items()}


def _summary(node: Node, value: Value, frame: Frame) -> Collection[tf.Tensor]:
    """Each row's sum of what is not finite, the range of the rest, and each row's record."""
    x = tf.convert_to_tensor(value.values if isinstance(value, Sparse) else value)
    x = tf.cast(x, tf.float64 if x.dtype == tf.float64 else tf.float32)
    finite, inner = tf.math.is_finite(x), tf.range(1, tf.rank(x))
    records = tf.range(frame.records if node.axis == RECORD else 0)
    return [
        tf.reshape(tf.reduce_sum(tf.where(finite, tf.zeros_like(x), x), inner), [-1]),
        tf.reduce_min(tf.where(finite, x, x.dtype.max)),
        tf.reduce_max(tf.where(finite, x, x.dtype.min)),
        frame.layouts[node.axis].record if node.is_sequence else records,
    ]


def _sighting(faults: Any, low: Any, high: Any, records: Any) -> Sighting:
    rows = np.flatnonzero(faults)
    of_rows = np.unique(records[rows]) if len(records) == len(faults) else rows[:0]
    fault = float(faults[rows[0]]) if len(rows) else None
    return Sighting(float(low), float(high), fault, rows, of_rows)
