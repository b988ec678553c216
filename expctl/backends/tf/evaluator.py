"""Computes nodes of a model for one minibatch at a time."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.measures import Measures, Wanted
from expctl.backends.tf.devices import on_device, on_gpu
from expctl.backends.tf.feeds import Feed, Span, Tensors, feed_arrays, feed_specs, open_feeds
from expctl.backends.tf.frame import Frame, Training
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Seeds
from expctl.backends.tf.rewrites import Pass, prepare
from expctl.backends.tf.tracing import structure, traced
from expctl.backends.tf.values import Sparse, Value, dense, map_rows
from expctl.core.errors import ExpctlError
from expctl.core.randomness import keys_for
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array
from expctl.data.columns import Batch, Column, SparseRows, offsets_of
from expctl.data.dataset import DataSet
from expctl.graph.model import Model
from expctl.graph.node import Node

_RECORD_SEEDS = "record seeds"


class Evaluator:
    """Computes some nodes of a model, outside the training loop.

    With `training`, batch norm and random ops act as in training, with draws that never change.
    Otherwise a random op draws by `seed` and by the record's number in its data set.
    """

    def __init__(
        self,
        model: Model,
        roots: Sequence[str],
        data: DataSet | None,
        precision: Precision,
        *,
        training: bool = False,
        seed: int = 0,
        passes: Sequence[Pass] | None = None,
    ) -> None:
        self._roots, self._training = tuple(roots), training
        self._stages = prepare(model.graph, roots, training=training, passes=passes)
        self._nodes = {node.name: node for stage in self._stages for node in stage}
        self._dtype, self._numerics = stored_type(precision), Numerics.of(precision)
        self._feeds = Feed.all_of(self._nodes.values(), data, self._dtype)
        self._dense = [f.name for f in self._feeds if data and not data.streams[f.name].sparse]
        draws = not training and any(node.definition.random for node in self._nodes.values())
        self._seed = seed if draws else None
        self._key = (
            self._seed,
            structure(self._stages),
            self._roots,
            self._feeds,
            *self._dense,
            precision,
            training,
        )
        self._functions: dict[Hashable, Any] = {}
        self.at_once = 1 if on_gpu() else 2
        """Minibatches to compute side by side: one's small ops fill the cores that the other's
        leave idle. A GPU's memory is kept for one."""
        self.load(model.tensors)

    def load(self, tensors: Mapping[str, Array]) -> None:
        """Use other values of the same model's stored nodes."""
        stored = [name for name, node in self._nodes.items() if node.is_stored]
        for name in set(stored) - tensors.keys():
            raise ExpctlError(f"the statistic {name} has not been computed; train the model first")
        self._tensors = on_device({name: np.asarray(tensors[name], self._dtype) for name in stored})

    def tensors_of(self, batch: Batch, records: Array | None = None) -> Tensors:
        """A minibatch as the other methods take it. Safe in any thread.

        `records` are its records' numbers in their data set. Default: the first ones.
        """
        arrays = feed_arrays(self._feeds, batch)
        if self._seed is not None and batch:
            first = np.arange(len(next(iter(batch.values()))))
            records = first if records is None else records
            arrays[_RECORD_SEEDS] = keys_for(self._seed, "scored record", records)
        return on_device(arrays)

    def measures(self, chunk: Tensors, wanted: Wanted) -> Measures:
        """What scoring needs of some roots."""
        totals, values, counted = self._call(self._measures, chunk, wanted)
        columns, terms = self._columns(values), {}
        for name in wanted.terms:
            x = columns[name].dense().ravel().astype(np.float64)
            counts = counted[name].numpy() if name in counted else np.ones_like(x)
            terms[name] = Column(np.stack([x * counts, counts], 1), columns[name].offsets)
        return Measures(np.asarray(totals), terms, {name: columns[name] for name in wanted.values})

    def values(self, chunk: Tensors) -> dict[str, Column]:
        return self._columns(self._call(self._values, chunk))

    def gradients(self, chunk: Tensors) -> tuple[dict[str, Column], dict[str, Column]]:
        """The roots' values, and their sum's gradient for each dense input and each parameter."""
        values, gradients = self._call(self._gradients, chunk)
        return self._columns(values), self._columns(gradients)

    def _call(self, function: Any, chunk: Tensors, *fixed: Hashable) -> Any:
        """`fixed` are the function's first arguments, for each value of which it is traced."""
        if (name := (function.__name__, *fixed)) not in self._functions:
            stored = {name: tf.TensorSpec.from_tensor(x) for name, x in self._tensors.items()}
            specs = (stored, feed_specs(self._feeds))
            if _RECORD_SEEDS in chunk:
                specs[1][_RECORD_SEEDS] = tf.TensorSpec([None], tf.uint32)
            self._functions[name] = traced(
                (name, self._key, *specs[1]),
                partial(function, *fixed),
                specs,
                xla=False,
                phase="scoring",
            )
        return self._functions[name](self._tensors, chunk)

    def _open(self, chunk: Tensors) -> tuple[Frame, dict[str, Value]]:
        frame, inputs = open_feeds(self._feeds, chunk, Span(), self._numerics)
        if self._training:
            keys = tf.cast(tf.range(frame.records + 1), tf.uint32) * np.uint32(0x9E3779B9)
            frame.training = Training(keys[1:], keys[0], tf.zeros([], self._dtype))
        elif self._seed is not None:
            shared = tf.constant(keys_for(self._seed, "scoring", np.zeros(1))[0])
            frame.scoring_seeds = Seeds(chunk.get(_RECORD_SEEDS, shared[None]), shared)
            if not self._feeds:
                frame.records = tf.size(frame.scoring_seeds.records)
        return frame, inputs

    def _measures(self, wanted: Wanted, tensors: Tensors, chunk: Tensors) -> Any:
        frame, inputs = self._open(chunk)
        values, nodes = lower(self._stages, self._roots, frame, inputs, tensors), self._nodes
        precise = {name: tf.cast(dense(values[name]), tf.float64) for name in wanted.totals}
        totals = [frame.total(nodes[name], x) for name, x in precise.items()]
        asked = {name: values[name] for name in (*wanted.terms, *wanted.values)}
        counted = {name: frame.counted[name] for name in wanted.terms if name in frame.counted}
        return tf.reshape(tf.stack(totals), [len(totals), 2]), self._flat(frame, asked), counted

    def _values(self, tensors: Tensors, chunk: Tensors) -> dict[str, Tensors]:
        frame, inputs = self._open(chunk)
        return self._flat(frame, lower(self._stages, self._roots, frame, inputs, tensors))

    def _gradients(self, tensors: Tensors, chunk: Tensors) -> Any:
        frame, inputs = self._open(chunk)
        frame.differentiated = True
        inputs |= {name: dense(inputs[name]) for name in self._dense}
        values = lower(self._stages, self._roots, frame, inputs, tensors)
        sources = {name: inputs[name] for name in self._dense}
        sources |= {name: x for name, x in tensors.items() if self._nodes[name].is_parameter}
        total = tf.add_n([tf.reduce_sum(dense(x)) for x in values.values()])
        found = tf.gradients(total, list(sources.values()), unconnected_gradients="zero")
        gradients = dict(zip(sources, map(tf.convert_to_tensor, found), strict=True))
        gradients |= {name: gradients[name][None] for name in gradients if name in tensors}
        return self._flat(frame, values), self._flat(frame, gradients)

    def _flat(self, frame: Frame, values: Mapping[str, Value]) -> dict[str, Tensors]:
        flat = {}
        for name, value in values.items():
            node, x = self._nodes[name], map_rows(tf.identity, value)
            flat[name] = (
                {"indices": x.indices, "values": x.values}
                if isinstance(x, Sparse)
                else {"values": x}
            )
            if node.is_sequence:
                flat[name]["lengths"] = frame.layouts[node.axis].lengths
        return flat

    def _columns(self, flat: Mapping[str, Tensors]) -> dict[str, Column]:
        return {
            name: _column(self._nodes[name], **{key: x.numpy() for key, x in parts.items()})
            for name, parts in flat.items()
        }


def _column(
    node: Node, values: Array, indices: Array | None = None, lengths: Array | None = None
) -> Column:
    offsets = None if lengths is None else offsets_of(lengths)
    if indices is None:
        return Column(values, offsets)
    used = values != 0
    rows = SparseRows(offsets_of(used.sum(1)), indices[used], values[used], node.known_shape)
    return Column(rows, offsets)
