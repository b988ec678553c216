"""The compiled training step: many whole updates in one call, or half of one at a time."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.step import Objective, StepSpec, StepState
from expctl.backends.tf.devices import cpu_threads, on_gpu
from expctl.backends.tf.feeds import Feed, Tensors
from expctl.backends.tf.layouts.capacity import Capacity
from expctl.backends.tf.ops.stateful import first_count
from expctl.backends.tf.optimizers.chunks import Chunk, ChunkLayout, entry
from expctl.backends.tf.optimizers.descent import FAILED, Descent
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.sharing import Sharing, Workload
from expctl.backends.tf.strategy import compiles_update, compiles_whole, work_per_sample
from expctl.backends.tf.tracing import Traced, structure, traced
from expctl.core.settings import stored_type
from expctl.core.streams import Array
from expctl.data.dataset import DataSet
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.graph.graph import Graph
from expctl.graph.ops.stateful import batch_normalize
from expctl.optim.base import State, Tensor


class TrainingStep:
    """Traces and calls the descents of a spec.

    One process calls `run`. Ranks call `gradients` and `apply`, and add up the totals between them.
    Sums are [minibatch, averaged node, (sum, count)]. If the spec gives norms, those of `run`
    have the sum and count of a criterion's gradient norms too, at each update's last minibatch.
    """

    def __init__(self, graph: Graph, data: DataSet, spec: StepSpec) -> None:
        self._spec, self._reported = spec, graph.averaged
        roots = tuple(dict.fromkeys([*graph.averaged, *(o.criterion for o in spec.objectives)]))
        stages = prepare(graph, roots, training=True)
        self._nodes = {node.name: node for stage in stages for node in stage}
        self._norms = [
            n for n in self._nodes.values() if n.is_a(batch_normalize) and n.attrs["learning"]
        ]
        self._dtype = stored_type(spec.precision)
        feeds = Feed.all_of(self._nodes.values(), data, self._dtype)
        fixed = compiles_whole(self._nodes.values(), feeds, data)
        self.layout = ChunkLayout(feeds, self._dtype, spec.width, fixed, bool(spec.slots))
        self.work_per_sample = work_per_sample(self._nodes) * len(spec.objectives)

        def descent(objective: Objective) -> Descent:
            last = objective is spec.objectives[-1]
            norms, counts = (self._norms, criterion_counts_apart(graph)) if last else ([], True)
            return Descent(
                objective, spec, stages, self._reported, self.layout, last, norms, counts
            )

        self.descents = [descent(objective) for objective in spec.objectives]
        self.trained = {n: s for each in self.descents for n, s in each.gradient_shapes.items()}
        """The shape of each parameter that moves."""
        self._workload = Workload(stages, fixed, bool(spec.slots))
        self._fused = compiles_update(sum(map(prod, self.trained.values())))
        choices = self.layout, self._fused, self.descents[-1].counts_terms
        self._key = structure(stages), self._reported, spec.structure, choices
        self._functions: dict[Hashable, Traced] = {}

    def sharing(self, samples: int, records: int) -> Sharing:
        """How the threads share minibatches of about this size."""
        return self._workload.training(samples, records, cpu_threads())

    def first_state(self, tensors: Mapping[str, Array]) -> StepState:
        """The state before any update, from a model's values."""
        nodes, slots = self._nodes.values(), self._spec.slots
        weights = {n.name: np.asarray(tensors[n.name], self._dtype) for n in nodes if n.is_stored}
        for mean, variance, count in (node.inputs[3:] for node in self._norms):
            weights[count] = first_count(weights[mean], weights[variance], weights[count])
        carried = {
            node.name: np.zeros((slots, node.attrs["steps"], *node.known_shape), self._dtype)
            for node in nodes
            if node.definition.delay == "past" and slots
        }
        changing = [*self.trained, *(name for node in self._norms for name in node.inputs[3:5])]
        averages = {name: weights[name] for name in changing if self._spec.averages}
        return StepState(weights, self.first_optimizer_state(weights), carried, averages)

    def first_optimizer_state(self, weights: Mapping[str, Any]) -> dict[str, State]:
        """The state of chains that begin at these weights."""
        states = {
            name: self._spec.chains[chain].first_state(np.asarray(weights[name]))
            for objective in self._spec.objectives
            for name, chain in objective.chain_of.items()
            if name in self.trained
        }
        return {name: state for name, state in states.items() if state}

    def run(self, state: StepState, chunk: Chunk) -> tuple[StepState, Array]:
        """The state after all the updates of a chunk, and the sums."""
        state, norms, found = self._checked("run", self._run, state, chunk)
        sums = self.no_sums(chunk.minibatches)
        sums[..., :2] = np.asarray(found)[: chunk.minibatches]
        ends = chunk.updates[1:] - 1
        for objective, own in enumerate(norms):
            self.add_norms(sums, objective, ends, np.asarray(own)[: len(ends)])
        return state, sums

    def lost_weights(self, state: StepState) -> list[str]:
        """The weights that are not finite. Those on a GPU are looked at there."""
        if not on_gpu():
            return [name for name, x in state.weights.items() if not np.isfinite(x).all()]
        finite = np.asarray(self._call("finite", _finite, True, state))
        return [name for name, kept in zip(sorted(state.weights), finite, strict=True) if not kept]

    def no_sums(self, minibatches: int) -> Array:
        return np.zeros((minibatches, len(self._reported), 4 if self._spec.gives_norms else 2))

    def add_norms(self, sums: Array, objective: int, minibatches: Array | int, norms: Any) -> None:
        """Enter an objective's norms into the sums of these minibatches, if they have room."""
        if self._spec.gives_norms:
            node = self._reported.index(self._spec.objectives[objective].criterion)
            sums[minibatches, node, 2:] += np.asarray(norms)

    def gradients(
        self, objective: int, state: StepState, chunk: Chunk, update: int
    ) -> tuple[StepState, Array, Array]:
        """For one update of a chunk: the state with its new carry, flat totals, and the sums."""
        body = partial(self._flat_gradients, objective)
        carried, totals, sums = self._checked(
            ("gradients", objective), body, state, chunk, np.int32(update)
        )
        count = chunk.updates[update + 1] - chunk.updates[update]
        return state._replace(carried=carried), np.asarray(totals), np.asarray(sums)[:count]

    def apply(
        self, objective: int, state: StepState, chunk: Chunk, update: int, totals: Array
    ) -> tuple[StepState, Tensor]:
        """The state after one update of a chunk, from flat totals, and the gradient's norm."""
        body = partial(_flat_apply, self.descents[objective])
        arguments = totals, chunk.numbers[update], chunk.update_keys[update]
        xla = self.layout.fixed or self._fused
        call = partial(self._call, ("apply", objective), body, xla)
        return self._past_frozen(call, state, *arguments)

    def _past_frozen(
        self, apply: Callable[..., Any], state: StepState, *rest: Any
    ) -> tuple[StepState, Tensor]:
        """An update that is not given the frozen weights, since XLA copies all that it returns."""
        moving = {name: x for name, x in state.weights.items() if not self._nodes[name].is_frozen}
        after, norm = apply(state._replace(weights=moving), *rest)
        return after._replace(weights={**state.weights, **after.weights}), norm

    def _checked(
        self, name: Hashable, body: Callable[..., Any], state: StepState, chunk: Chunk, *rest: Any
    ) -> Any:
        """A step that cannot say why it fails is run again in a form that can.

        A compiled one only marks its sums. A shard that fails cancels the others, and TensorFlow
        raises whichever of their errors comes first.
        """

        def call(sharing: Sharing, capacity: Capacity | None) -> Any:
            return self._call(
                (name, sharing, capacity),
                partial(body, sharing, capacity),
                capacity is not None,
                state,
                chunk.tensors,
                *rest,
                side_by_side=sharing.side_by_side,
            )

        if chunk.capacity:
            results = call(chunk.sharing, chunk.capacity)
            if not (np.asarray(results[-1])[:, 0, 1] == FAILED).any():
                return results
        try:
            return call(chunk.sharing, None)
        except tf.errors.CancelledError:
            call(Sharing(), None)
            raise  # Whole minibatches round otherwise, so their result would not repeat.

    def _call(
        self,
        name: Hashable,
        body: Callable[..., Any],
        xla: bool,
        state: StepState,
        *rest: Any,
        side_by_side: bool = False,
    ) -> Any:
        if name not in self._functions:
            specs: list[Any] = [state.mapped(lambda x: tf.TensorSpec(x.shape, self._dtype))]
            specs += [
                self.layout.specs() if isinstance(x, dict) else tf.TensorSpec(x.shape, x.dtype)
                for x in rest
            ]
            self._functions[name] = traced(
                (name, self._key), body, specs, xla=xla, phase="stepping", side_by_side=side_by_side
            )
        return self._functions[name](state, *rest)

    def _sums(self, size: tf.Tensor | int) -> tf.TensorArray:
        return tf.TensorArray(self._dtype, size, element_shape=[len(self._reported), 2])

    def _run(
        self, sharing: Sharing, capacity: Capacity | None, state: StepState, chunk: Tensors
    ) -> Any:
        applies = [descent.apply for descent in self.descents]
        if self._fused and not capacity:
            compiled = (tf.function(each, autograph=False, jit_compile=True) for each in applies)
            applies = [partial(self._past_frozen, each) for each in compiled]

        def step(update: tf.Tensor, state: StepState, norms: list[Any], earlier: Any) -> Any:
            numbers = entry(chunk, "numbers", update), entry(chunk, "update keys", update)

            def turn(objective: int, state: StepState) -> Any:
                descent = replace(self.descents[objective], sharing=sharing)
                carried, totals, sums = descent.gradients(
                    capacity, state, chunk, update, earlier if descent.last else None, 0
                )
                state, norm = applies[objective](state, totals, *numbers)
                return (
                    (state._replace(carried=carried), norm, sums) if descent.last else (state, norm)
                )

            found = []
            for objective, descent in enumerate(self.descents[:-1]):
                taken = partial(turn, objective, state)
                if descent.due_at is None:
                    state, norm = taken()
                else:
                    idle = partial(tuple, [state, tf.zeros([2], self._dtype)])
                    state, norm = tf.cond(numbers[0][descent.due_at] > 0, taken, idle)
                found.append(norm)
            state, norm, sums = turn(len(found), state)
            norms = [x.write(update, own) for x, own in zip(norms, [*found, norm], strict=False)]
            return update + 1, state, norms, sums

        updates, measured = tf.size(chunk["update keys"]), self.descents * self._spec.gives_norms
        norms = [tf.TensorArray(self._dtype, updates, element_shape=[2]) for _ in measured]
        start = (tf.constant(0), state, norms, self._sums(tf.size(chunk["dropout"])))
        _, state, norms, sums = tf.while_loop(lambda at, *_: at < chunk["count"], step, start)
        return state, [own.stack() for own in norms], sums.stack()

    def _flat_gradients(
        self,
        objective: int,
        sharing: Sharing,
        capacity: Capacity | None,
        state: StepState,
        chunk: Tensors,
        update: tf.Tensor,
    ) -> Any:
        descent = replace(self.descents[objective], sharing=sharing)
        sums = self._sums(tf.size(chunk["dropout"]) if self._spec.accumulates else 1)
        origin = entry(chunk, "updates", update)
        carried, totals, sums = descent.gradients(capacity, state, chunk, update, sums, origin)
        flat = [tf.reshape(totals[name], [-1]) for name in descent.total_shapes]
        return carried, tf.concat([*flat, tf.zeros([0], self._dtype)], 0), sums.stack()


def _finite(state: StepState) -> tf.Tensor:
    """Whether each weight is, in the order of their names: the host waits for one answer."""
    weights = state.weights
    return tf.stack([tf.reduce_all(tf.math.is_finite(weights[name])) for name in sorted(weights)])


def _flat_apply(
    descent: Descent, state: StepState, flat: tf.Tensor, numbers: tf.Tensor, update_key: tf.Tensor
) -> tuple[StepState, tf.Tensor]:
    shapes = descent.total_shapes
    parts = tf.split(flat, [prod(shape) for shape in shapes.values()]) if shapes else []
    totals = {name: tf.reshape(x, shapes[name]) for name, x in zip(shapes, parts, strict=True)}
    return descent.apply(state, totals, numbers, update_key)
