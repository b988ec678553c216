"""Computes nodes of a model for one minibatch at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.measures import Measures, Wanted
from expctl.backends.tf.devices import on_device, on_gpu
from expctl.backends.tf.feeds import (
    Feed,
    Span,
    Tensors,
    axis_lengths,
    feed_arrays,
    feed_specs,
    filled,
    filled_arrays,
    needs_of,
    open_feeds,
)
from expctl.backends.tf.frame import Frame, Training
from expctl.backends.tf.layouts.capacity import Capacity, Needs
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Seeds
from expctl.backends.tf.rewrites import Pass, prepare
from expctl.backends.tf.scatters import zeroed
from expctl.backends.tf.strategy import compiles_scoring
from expctl.backends.tf.sums import gradients_of
from expctl.backends.tf.tracing import structure, traced
from expctl.backends.tf.values import Sparse, Value, dense, map_rows
from expctl.core.errors import ExpctlError
from expctl.core.randomness import keys_for
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array
from expctl.data.batching.order import Minibatches
from expctl.data.columns import Batch, Column, SparseRows, offsets_of
from expctl.data.dataset import DataSet
from expctl.graph.model import Model
from expctl.graph.node import Node

_RECORD_SEEDS, _RECORDS = "record seeds", "records"
Values = dict[str, Value]


@dataclass(frozen=True)
class Fed:
    """A minibatch on the device."""

    tensors: Tensors
    capacity: Capacity | None = None
    """What it is filled up to, if XLA computes it."""
    unfilled: Callable[[], "Fed"] | None = None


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

    def capacity(self, data: DataSet, minibatches: Minibatches) -> Capacity | None:
        """What these minibatches are filled up to, if XLA computes them."""
        if not (len(minibatches) and self._feeds and compiles_scoring(self._nodes.values())):
            return None
        needs = Needs.of(minibatches.bounds, axis_lengths(self._feeds, data, minibatches.records))
        # A program that predicts for a few records at a time meets many sizes.
        return Capacity.holding(needs, bits=3 if len(minibatches) > 1 else 1).shaped_for(needs)

    def tensors_of(
        self, batch: Batch, records: Array | None = None, capacity: Capacity | None = None
    ) -> Fed:
        """A minibatch as the other methods take it. Safe in any thread.

        `records` are its records' numbers in their data set. Default: the first ones.
        """
        count, seeds = len(next(iter(batch.values()), ())), {}
        if self._seed is not None and batch:
            records = np.arange(count) if records is None else records
            seeds[_RECORD_SEEDS] = keys_for(self._seed, "scored record", records)
        if capacity is None:
            return Fed(on_device(feed_arrays(self._feeds, batch) | seeds))
        (choice,) = capacity.choose(needs_of(self._feeds, batch, np.array([0, count])))
        own = capacity.choices[choice]
        arrays = filled_arrays(self._feeds, batch, own) | {_RECORDS: np.array(count, np.int32)}
        arrays |= {name: filled(x, own.records) for name, x in seeds.items()}
        return Fed(on_device(arrays), own, partial(self.tensors_of, batch, records))

    def measures(self, chunk: Fed, wanted: Wanted) -> Measures:
        """What scoring needs of some roots."""
        totals, values, counted = self._call(self._measures, chunk, wanted)
        columns, terms = self._columns(values), {}
        for name in wanted.terms:
            x = columns[name].dense().ravel().astype(np.float64)
            counts = counted[name].numpy()[: len(x)] if name in counted else np.ones_like(x)
            terms[name] = Column(np.stack([x * counts, counts], 1), columns[name].offsets)
        return Measures(np.asarray(totals), terms, {name: columns[name] for name in wanted.values})

    def values(self, chunk: Fed) -> dict[str, Column]:
        return self._columns(self._call(self._values, chunk))

    def gradients(self, chunk: Fed) -> tuple[dict[str, Column], dict[str, Column]]:
        """The roots' values, and their sum's gradient for each dense input and each parameter."""
        values, gradients = self._call(self._gradients, chunk)
        return self._columns(values), self._columns(gradients)

    def _call(self, function: Any, chunk: Fed, *fixed: Hashable) -> Any:
        """`fixed` are the function's first arguments, for each value of which it is traced."""
        capacity, tensors = chunk.capacity, chunk.tensors

        def body(stored: Tensors, tensors: Tensors) -> Any:
            frame, inputs = self._open(tensors, capacity)
            results, holds = function(*fixed, stored, frame, inputs), frame.holds()
            return results, () if holds is None else (holds,)

        if (name := (function.__name__, capacity, *fixed)) not in self._functions:
            own = feed_specs(self._feeds) | {_RECORD_SEEDS: tf.TensorSpec([None], tf.uint32)}
            specs = (
                {name: tf.TensorSpec.from_tensor(x) for name, x in self._tensors.items()},
                {
                    n: tf.TensorSpec.from_tensor(x) if capacity else own[n]
                    for n, x in tensors.items()
                },
            )
            self._functions[name] = traced(
                (name, self._key, *specs[1]), body, specs, xla=bool(capacity), phase="scoring"
            )
        results, holds = self._functions[name](self._tensors, tensors)
        if chunk.unfilled and not all(holds):  # XLA cannot fail with a message.
            return self._call(function, chunk.unfilled(), *fixed)
        return results

    def _open(self, chunk: Tensors, capacity: Capacity | None) -> tuple[Frame, dict[str, Value]]:
        span = Span(tf.constant(0), chunk[_RECORDS], capacity) if capacity else Span()
        frame, inputs = open_feeds(self._feeds, chunk, span, self._numerics)
        if self._training:
            keys = tf.cast(tf.range(frame.records + 1), tf.uint32) * np.uint32(0x9E3779B9)
            frame.training = Training(keys[1:], keys[0], tf.zeros([], self._dtype))
        elif self._seed is not None:
            shared = tf.constant(keys_for(self._seed, "scoring", np.zeros(1))[0])
            frame.scoring_seeds = Seeds(span.of(chunk.get(_RECORD_SEEDS, shared[None])), shared)
            if not self._feeds:
                frame.records = tf.size(frame.scoring_seeds.records)
        return frame, inputs

    def _measures(self, wanted: Wanted, tensors: Tensors, frame: Frame, inputs: Values) -> Any:
        values, nodes = lower(self._stages, self._roots, frame, inputs, tensors), self._nodes
        precise = {name: tf.cast(dense(values[name]), tf.float64) for name in wanted.totals}
        totals = [frame.total(nodes[name], x) for name, x in precise.items()]
        asked = {name: values[name] for name in (*wanted.terms, *wanted.values)}
        counted = {name: frame.counted[name] for name in wanted.terms if name in frame.counted}
        return tf.reshape(tf.stack(totals), [len(totals), 2]), self._flat(frame, asked), counted

    def _values(self, tensors: Tensors, frame: Frame, inputs: Values) -> dict[str, Tensors]:
        return self._flat(frame, lower(self._stages, self._roots, frame, inputs, tensors))

    def _gradients(self, tensors: Tensors, frame: Frame, inputs: Values) -> Any:
        frame.differentiated = True
        inputs |= {name: dense(inputs[name]) for name in self._dense}
        values = lower(self._stages, self._roots, frame, inputs, tensors)
        sources = {name: inputs[name] for name in self._dense}
        sources |= {name: x for name, x in tensors.items() if self._nodes[name].is_parameter}
        total = tf.add_n([self._sum(frame, name, dense(x)) for name, x in values.items()])
        found = gradients_of(total, list(sources.values()))
        gradients = dict(zip(sources, found, strict=True))
        gradients |= {name: gradients[name][None] for name in gradients if name in tensors}
        return self._flat(frame, values), self._flat(frame, gradients)

    def _sum(self, frame: Frame, name: str, x: tf.Tensor) -> tf.Tensor:
        mask = frame.mask_of(axis) if (axis := self._nodes[name].axis) else None
        return tf.reduce_sum(x if mask is None else zeroed(x, mask > 0))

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
            if frame.mask is not None and node.axis:
                flat[name]["records"] = tf.reduce_sum(tf.cast(frame.mask, tf.int32))
        return flat

    def _columns(self, flat: Mapping[str, Tensors]) -> dict[str, Column]:
        return {
            name: _column(self._nodes[name], **{key: x.numpy() for key, x in parts.items()})
            for name, parts in flat.items()
        }


def _column(
    node: Node,
    values: Array,
    indices: Array | None = None,
    lengths: Array | None = None,
    records: int | None = None,
) -> Column:
    """With `records`, only so many are real, and the rest is padding."""
    offsets = None if lengths is None else offsets_of(lengths[:records])
    values = values[: records if offsets is None else offsets[-1]]
    if indices is None:
        return Column(values, offsets)
    used, indices = values != 0, indices[: len(values)]
    rows = SparseRows(offsets_of(used.sum(1)), indices[used], values[used], node.known_shape)
    return Column(rows, offsets)
