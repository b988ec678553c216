"""The training step: `gradients` and `apply`, two pure functions, and many of both in one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.chunks import Chunk, ChunkLayout, entry
from expctl.backends.tf.feeds import Feed, Tensors
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.ops.stateful import first_count, running_statistics
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.strategy import compiles_update, compiles_whole, work_per_sample
from expctl.backends.tf.tracing import apart, structure, traced
from expctl.backends.tf.updates import update, with_terms
from expctl.core.randomness import key
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array, Shape
from expctl.core.updates import Coefficients, Rule
from expctl.data.dataset import DataSet
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.graph.graph import Graph
from expctl.graph.node import STORED

MODEL, SLOT, CARRY = "model/", "slot/", "carry/"
"""The state's keys are `model/<node>`, `slot/<parameter>/<name>` and `carry/<delay>`."""

_TERMS = "~terms"
"""Among the totals, the criterion's count. No node has this name."""
_FAILED = -1
"""In place of the criterion's count, where a compiled minibatch did not meet a requirement."""

State = Mapping[str, Any]
"""NumPy arrays or tensors on the device; `np.asarray` reads either."""


@dataclass(frozen=True)
class Recipe:
    """What shapes the step, beside the graph and the data."""

    rules: tuple[Rule, ...]
    learner_of: tuple[tuple[str, int], ...]
    """Each parameter that is trained, with the number of its rule."""
    precision: Precision = "float"
    accumulates: bool = False
    slots: int = 0
    """Under truncation, how many sequences can be in progress."""


class Stepper:
    def __init__(self, graph: Graph, data: DataSet, recipe: Recipe) -> None:
        self._recipe, self._roots = recipe, graph.averaged
        self._stages = prepare(graph, self._roots, training=True)
        self._nodes = {node.name: node for stage in self._stages for node in stage}
        self._trained = {name: rule for name, rule in recipe.learner_of if name in self._nodes}
        self._norms = [
            n for n in self._nodes.values() if n.op == "batch_normalize" and n.attrs["learning"]
        ]
        self._counts = criterion_counts_apart(graph) and any(r.uses_mean for r in recipe.rules)
        self._dtype, self._numerics = stored_type(recipe.precision), Numerics.of(recipe.precision)
        feeds = Feed.all_of(self._nodes.values(), data, self._dtype)
        fixed = compiles_whole(self._nodes.values(), feeds)
        self.layout = ChunkLayout(feeds, self._dtype, len(recipe.rules), fixed, bool(recipe.slots))
        self.work_per_sample = work_per_sample(self._nodes)
        self._fused = compiles_update(sum(map(prod, self.gradient_shapes.values())))
        self._key = (
            structure(self._stages),
            self._roots,
            recipe,
            self.layout,
            self._fused,
            self._counts,
        )
        self._functions: dict[Any, Any] = {}

    @property
    def state_shapes(self) -> dict[str, Shape]:
        shapes = {MODEL + n.name: n.known_shape for n in self._nodes.values() if n.op in STORED}
        for name, rule in self._trained.items():
            slots = self._recipe.rules[rule].slots(shapes[MODEL + name])
            shapes |= {f"{SLOT}{name}/{slot}": shape for slot, shape in slots.items()}
        for node in self._nodes.values():
            if node.op == "past_value" and self._recipe.slots:
                shapes[CARRY + node.name] = (
                    self._recipe.slots,
                    node.attrs["steps"],
                    *node.known_shape,
                )
        return shapes

    @property
    def gradient_shapes(self) -> dict[str, Shape]:
        """The start of the flat totals. Batch norm's moments and the criterion's count follow."""
        return {name: self._nodes[name].known_shape for name in self._trained}

    @property
    def total_shapes(self) -> dict[str, Shape]:
        moments = {n.name: (1 + 2 * self._nodes[n.inputs[3]].size,) for n in self._norms}
        return self.gradient_shapes | moments | ({_TERMS: ()} if self._counts else {})

    def initial_state(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """The model's values that the step uses, and zeros for the rest."""
        state = {
            name: np.asarray(tensors[name.removeprefix(MODEL)], self._dtype)
            if name.startswith(MODEL)
            else np.zeros(shape, self._dtype)
            for name, shape in self.state_shapes.items()
        }
        for node in self._norms:
            mean, variance, count = (MODEL + name for name in node.inputs[3:])
            state[count] = first_count(state[mean], state[variance], state[count])
        return state

    def run(self, state: State, chunk: Chunk) -> tuple[State, Array]:
        """All the updates of a chunk. Also gives [minibatch, reported node, (sum, count)]."""
        state, sums = self._checked(self._run, chunk, state)
        return state, np.asarray(sums)[: chunk.minibatches]

    def gradients(self, state: State, chunk: Chunk, number: int) -> tuple[State, Array, Array]:
        """For one update of a chunk: the state with its new carry, flat totals, and `run`'s sums.

        Totals of different ranks add up.
        """
        carry, totals, sums = self._checked(self._flat_gradients, chunk, state, np.int32(number))
        count = chunk.updates[number + 1] - chunk.updates[number]
        return {**state, **carry}, totals.numpy(), sums.numpy()[:count]

    def apply(self, state: State, chunk: Chunk, number: int, totals: Array) -> State:
        """One update of a chunk, from flat totals."""
        numbers = chunk.coefficients[number], chunk.update_keys[number]
        applied: State = self._call(self._flat_apply, None, state, totals, *numbers)
        return applied

    def _checked(self, function: Any, chunk: Chunk, state: State, *rest: Any) -> Any:
        """A compiled step cannot fail, so one that should have is run again without XLA."""
        results = self._call(function, chunk.lanes, state, chunk.tensors, *rest)
        if chunk.lanes and (np.asarray(results[-1])[:, 0, 1] == _FAILED).any():
            return self._call(function, None, state, chunk.tensors, *rest)
        return results

    def _call(self, function: Any, lanes: int | None, state: State, *rest: Any) -> Any:
        if (name := (function.__name__, lanes)) not in self._functions:
            specs = [{k: tf.TensorSpec(s, self._dtype) for k, s in self.state_shapes.items()}]
            specs += [
                self.layout.specs() if isinstance(x, dict) else tf.TensorSpec(x.shape, x.dtype)
                for x in rest
            ]
            applies = function == self._flat_apply
            xla = (self.layout.fixed or self._fused) if applies else lanes is not None
            body = partial(function, lanes)
            self._functions[name] = traced(
                (name, self._key), body, specs, xla=xla, phase="stepping"
            )
        return self._functions[name](dict(state), *rest)

    def _minibatch(
        self,
        lanes: int | None,
        state: Tensors,
        chunk: Tensors,
        number: tf.Tensor,
        update: tf.Tensor,
    ) -> tuple[Tensors, Tensors, tf.Tensor]:
        """The carry, totals and sums of one minibatch."""
        stored, carried = _under(MODEL, state), _under(CARRY, state)
        # A gradient with respect to a tensor from outside a loop's body needs a copy in it.
        weights = {name: tf.identity(stored[name]) for name in self._trained}
        frame, inputs = self.layout.open(chunk, number, update, lanes, self._numerics, carried)
        values = lower(self._stages, self._roots, frame, inputs, stored | weights)
        sums = [frame.total(self._nodes[name], values[name]) for name in self._roots]
        found = tf.gradients(sums[0][0], list(weights.values()), unconnected_gradients="zero")
        totals = {
            name: tf.reshape(tf.convert_to_tensor(gradient), weights[name].shape)
            for name, gradient in zip(weights, found, strict=True)
        }
        if self._counts:
            totals[_TERMS] = sums[0][1]
        if frame.required:
            sums[0] = sums[0][0], tf.where(tf.reduce_all(frame.required), sums[0][1], _FAILED)
        carry = {
            CARRY + name: tf.ensure_shape(x, carried[name].shape)
            for name, x in frame.carried.items()
        }
        return carry, totals | frame.statistics, tf.stack(sums)

    def _gradients(
        self,
        lanes: int | None,
        state: Tensors,
        chunk: Tensors,
        update: tf.Tensor,
        sums: Any,
        origin: Any,
    ) -> Any:
        """The carry and totals of one update. Its minibatches' sums are written to `sums`."""
        first, stop = entry(chunk, "updates", update), entry(chunk, "updates", update + 1)
        minibatch = partial(self._minibatch, lanes)
        if not lanes and any(node.op == "max_pool" for node in self._nodes.values()):
            minibatch = apart(minibatch)
        if not self._recipe.accumulates:
            carry, totals, latest = minibatch(state, chunk, first, update)
            return carry, totals, sums.write(first - origin, latest)

        def add(number: tf.Tensor, carry: Tensors, totals: Tensors, sums: Any) -> Any:
            carry, more, latest = minibatch(state | carry, chunk, number, update)
            totals = {name: x + more[name] for name, x in totals.items()}
            return number + 1, carry, totals, sums.write(number - origin, latest)

        carry = {name: x for name, x in state.items() if name.startswith(CARRY)}
        zeros = {name: tf.zeros(shape, self._dtype) for name, shape in self.total_shapes.items()}
        return tf.while_loop(lambda number, *_: number < stop, add, (first, carry, zeros, sums))[1:]

    def _apply(self, state: Tensors, totals: Tensors, table: tf.Tensor, seed: tf.Tensor) -> Tensors:
        state = dict(state)
        learners = [Coefficients(*tf.unstack(row)) for row in tf.unstack(table)]
        if self._counts:
            pairs = zip(learners, self._recipe.rules, strict=True)
            learners = [with_terms(c, rule, totals[_TERMS]) for c, rule in pairs]
        for name, number in self._trained.items():
            c, rule, prefix = learners[number], self._recipe.rules[number], f"{SLOT}{name}/"
            if (factor := self._nodes[name].attrs["learning_rate_multiplier"]) != 1:
                c = c._replace(rate=c.rate * factor, step_size=c.step_size * factor)
            seeds = tf.stack([tf.bitcast(seed, tf.int32), key("noise", name) >> 33])
            slots = {slot: state[prefix + slot] for slot in rule.slots(())}
            state[MODEL + name], slots = update(
                state[MODEL + name], totals[name], slots, c, rule, seeds
            )
            state |= {prefix + slot: x for slot, x in slots.items()}
        for node in self._norms:
            names = [MODEL + name for name in node.inputs[3:]]
            moved = running_statistics(
                totals[node.name], [state[name] for name in names], node.attrs["time_constant"]
            )
            state |= dict(zip(names, moved, strict=True))
        return state

    def _sums(self, size: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(self._dtype, size, element_shape=[len(self._roots), 2])

    def _run(self, lanes: int | None, state: Tensors, chunk: Tensors) -> Any:
        apply = self._apply
        if self._fused and not lanes:
            apply = tf.function(apply, autograph=False, jit_compile=True)

        def step(update: tf.Tensor, state: Tensors, sums: Any) -> Any:
            carry, totals, sums = self._gradients(lanes, state, chunk, update, sums, 0)
            numbers = entry(chunk, "coefficients", update), entry(chunk, "update keys", update)
            return update + 1, apply(state | carry, totals, *numbers), sums

        start = (tf.constant(0), state, self._sums(tf.size(chunk["dropout"])))
        _, state, sums = tf.while_loop(lambda update, *_: update < chunk["count"], step, start)
        return state, sums.stack()

    def _flat_gradients(
        self, lanes: int | None, state: Tensors, chunk: Tensors, update: tf.Tensor
    ) -> Any:
        sums = self._sums(tf.size(chunk["dropout"]) if self._recipe.accumulates else 1)
        origin = entry(chunk, "updates", update)
        carry, totals, sums = self._gradients(lanes, state, chunk, update, sums, origin)
        flat = [tf.reshape(totals[name], [-1]) for name in self.total_shapes]
        return carry, tf.concat([*flat, tf.zeros([0], self._dtype)], 0), sums.stack()

    def _flat_apply(
        self, _lanes: None, state: Tensors, flat: tf.Tensor, table: tf.Tensor, seed: tf.Tensor
    ) -> Tensors:
        shapes = self.total_shapes
        parts = tf.split(flat, [prod(shape) for shape in shapes.values()])
        totals = {name: tf.reshape(x, shapes[name]) for name, x in zip(shapes, parts, strict=True)}
        return self._apply(state, totals, table, seed)


def _under(prefix: str, state: Tensors) -> Tensors:
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}
