"""One objective's part of a step, as two pure functions to trace: `gradients` and `apply`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import tensorflow as tf

from expctl.backends.step import Objective, StepSpec, StepState
from expctl.backends.tf.feeds import Tensors
from expctl.backends.tf.layouts.capacity import Capacity
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.ops.stateful import running_statistics
from expctl.backends.tf.optimizers.chunks import ChunkLayout, entry
from expctl.backends.tf.optimizers.maths import TensorMaths
from expctl.backends.tf.optimizers.shards import in_shards
from expctl.backends.tf.sharing import Sharing
from expctl.backends.tf.sums import gradients_of
from expctl.backends.tf.tracing import apart
from expctl.core.streams import Shape
from expctl.graph.node import Node
from expctl.graph.ops.images import max_pool

_TERMS = "~terms"
"""Among the totals, the criterion's count. No node has this name."""
FAILED = -1
"""In place of the criterion's count, where a compiled minibatch did not meet a requirement."""


@dataclass(frozen=True)
class Descent:
    """Moves an objective's parameters down its gradient.

    The two functions meet in an update's totals: gradients, batch norm's moments and the
    criterion's count, each summed over the samples, so that those of several ranks add up.
    """

    objective: Objective
    spec: StepSpec
    stages: Sequence[Sequence[Node]]
    reported: Sequence[str]
    """The nodes whose sums and counts each minibatch gives."""
    layout: ChunkLayout
    last: bool
    """Whether it ends an update, and so is followed by the averages."""
    norms: Sequence[Node]
    """The batch norms whose running statistics follow this objective's minibatches."""
    counts_terms: bool
    """Whether the criterion's count may differ from the update's samples."""
    sharing: Sharing = field(default_factory=Sharing)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for stage in self.stages for node in stage}

    @cached_property
    def gradient_shapes(self) -> dict[str, Shape]:
        """The first of the totals: one for each parameter that moves."""
        moving = (name for name in self.objective.chain_of if name in self._nodes)
        return {name: self._nodes[name].known_shape for name in moving}

    @cached_property
    def total_shapes(self) -> dict[str, Shape]:
        moments = {n.name: (1 + 2 * self._nodes[n.inputs[3]].size,) for n in self.norms}
        return self.gradient_shapes | moments | ({_TERMS: ()} if self.counts_terms else {})

    @cached_property
    def due_at(self) -> int | None:
        """The place of the number that says whether an update needs this descent at all."""
        chains = set(self.objective.chain_of.values())
        return None if self.last or len(chains) != 1 else self.spec.due_at(*chains)

    def gradients(
        self,
        capacity: Capacity | None,
        state: StepState,
        chunk: Tensors,
        update: tf.Tensor,
        sums: tf.TensorArray | None,
        origin: tf.Tensor | int,
    ) -> tuple[Tensors, Tensors, Any]:
        """The carry and totals of one update, and any `sums` with minibatch k's at k − `origin`."""

        def written(own: Any, number: tf.Tensor, latest: tf.Tensor) -> Any:
            return () if sums is None else own.write(number - origin, latest)

        first, stop = entry(chunk, "updates", update), entry(chunk, "updates", update + 1)
        minibatch = partial(self._minibatch, capacity)
        if capacity and capacity.shapes:
            minibatch = partial(self._in_own_shape, capacity.shapes)
        elif self.sharing.shards > 1:
            minibatch = partial(in_shards, self.sharing.shards, apart(minibatch), self._nothing)
        elif not capacity and any(node.is_a(max_pool) for node in self._nodes.values()):
            minibatch = apart(minibatch)
        if not self.spec.accumulates:
            carried, totals, latest = minibatch(state, chunk, first, update)
            return carried, totals, written(sums, first, latest)

        def add(number: tf.Tensor, carried: Tensors, totals: Tensors, own: Any) -> Any:
            carried, more, latest = minibatch(
                state._replace(carried=carried), chunk, number, update
            )
            totals = {name: x + more[name] for name, x in totals.items()}
            return number + 1, carried, totals, written(own, number, latest)

        start = (first, state.carried, self._nothing()[1], () if sums is None else sums)
        _, carried, totals, own = tf.while_loop(lambda number, *_: number < stop, add, start)
        return carried, totals, own

    def _in_own_shape(
        self,
        shapes: Sequence[Capacity],
        state: StepState,
        chunk: Tensors,
        number: tf.Tensor,
        update: tf.Tensor,
    ) -> Any:
        branches = [partial(self._minibatch, x, state, chunk, number, update) for x in shapes]
        return tf.switch_case(entry(chunk, "shapes", number), branches)

    def _nothing(self) -> tuple[Tensors, Tensors, tf.Tensor]:
        """The carry, totals and sums of no records."""
        totals = {name: tf.zeros(s, self.layout.dtype) for name, s in self.total_shapes.items()}
        return {}, totals, tf.zeros([len(self.reported), 2], self.layout.dtype)

    def _minibatch(
        self,
        capacity: Capacity | None,
        state: StepState,
        chunk: Tensors,
        number: tf.Tensor,
        update: tf.Tensor,
    ) -> tuple[Tensors, Tensors, tf.Tensor]:
        """The carry, totals and sums of one minibatch."""
        # A gradient with respect to a tensor from outside a loop's body needs a copy in it.
        moving = {name: tf.identity(state.weights[name]) for name in self.gradient_shapes}
        numerics, before = self.sharing.numerics(self.spec.precision), dict(state.carried)
        frame, inputs = self.layout.open(chunk, number, update, capacity, numerics, before)
        roots = dict.fromkeys([*self.reported, self.objective.criterion])
        values = lower(self.stages, roots, frame, inputs, {**state.weights, **moving})
        summed = {name: frame.total(self._nodes[name], values[name]) for name in roots}
        criterion, terms = summed[self.objective.criterion]
        sources = list(moving.values())
        found = sources and gradients_of(criterion, sources)
        totals = {
            name: tf.reshape(gradient, moving[name].shape)
            for name, gradient in zip(moving, found, strict=True)
        }
        totals |= {node.name: frame.statistics[node.name] for node in self.norms}
        if self.counts_terms:
            totals[_TERMS] = terms
        sums = [summed[name] for name in self.reported]
        if (holds := frame.holds()) is not None:
            sums[0] = sums[0][0], tf.where(holds, sums[0][1], FAILED)
        carried = {
            name: tf.ensure_shape(frame.carried[name], x.shape) for name, x in before.items()
        }
        return carried, totals, tf.stack(sums)

    def apply(
        self, state: StepState, totals: Tensors, numbers: tf.Tensor, update_key: tf.Tensor
    ) -> tuple[StepState, tf.Tensor]:
        """The state after one update, and its gradient's norm if the spec asks for that.

        The norm is given as a sum and a count: 0 and 0 where no parameter moves.
        """
        weights, optimizer, chains = dict(state.weights), dict(state.optimizer), self.spec.chains
        scalars, ends = tf.unstack(numbers), accumulate((c.width for c in chains), initial=0)
        of_chain = [scalars[begin:end] for begin, end in pairwise(ends)]
        places = {n: self.spec.due_at(self.objective.chain_of[n]) for n in self.gradient_shapes}
        due = {name: scalars[at] for name, at in places.items() if at is not None}

        @cache
        def global_norm() -> tf.Tensor:
            squares = {name: tf.reduce_sum(tf.square(totals[name])) for name in places}
            squares |= {name: squares[name] * moves for name, moves in due.items()}
            terms = totals.get(_TERMS, scalars[0])
            return tf.math.divide_no_nan(tf.sqrt(tf.add_n(list(squares.values()))), terms)

        for name in self.gradient_shapes:
            chain, before = self.objective.chain_of[name], (weights[name], optimizer.get(name, {}))
            after = chains[chain].update(
                before[0],
                totals[name],
                before[1],
                of_chain[chain],
                TensorMaths(weights[name].dtype, name, update_key),
                global_norm=global_norm,
                terms=totals.get(_TERMS),
                multiplier=self._nodes[name].attrs["learning_rate_multiplier"],
            )
            if name in due:
                after = tf.nest.map_structure(partial(tf.where, due[name] > 0), after, before)
            weights[name], kept = after
            optimizer |= {name: kept} if kept else {}
        for node in self.norms:
            names = node.inputs[3:]
            moved = running_statistics(
                totals[node.name], [weights[name] for name in names], node.attrs["time_constant"]
            )
            weights |= dict(zip(names, moved, strict=True))
        averages, norm = state.averages, tf.zeros([2], numbers.dtype)
        if self.last:
            averages = self._averaged(state, weights, scalars[-1])
        if self.spec.gives_norms and places:
            count = tf.reduce_max([due.get(name, tf.ones_like(scalars[0])) for name in places])
            norm = tf.stack([global_norm(), count])
        return StepState(weights, optimizer, state.carried, averages), norm

    def _averaged(self, before: StepState, weights: Tensors, share: tf.Tensor) -> Tensors:
        """The averages after an update. Those of statistics begin at the first that is measured."""
        averages = {n: x + share * (weights[n] - x) for n, x in before.averages.items()}
        for *statistics, count in (node.inputs[3:] for node in self.norms if averages):
            measured = before.weights[count] > 0
            averages |= {n: tf.where(measured, averages[n], weights[n]) for n in statistics}
        return averages
