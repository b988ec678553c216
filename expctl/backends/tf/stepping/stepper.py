"""Gives the scores of the next token for many sequences, in one traced call for each token."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.devices import on_device
from expctl.backends.tf.evaluator import Evaluator
from expctl.backends.tf.feeds import (
    Feed,
    Span,
    Tensors,
    feed_arrays,
    filled_arrays,
    open_feeds,
)
from expctl.backends.tf.frame import Frame, Site, find_lowering
from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.layouts.capacity import Capacity, rounded
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.layouts.padded import Padded
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Seeds, step_seeds
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.stepping.filling import copied_up_to, memory_size, start_capacity
from expctl.backends.tf.stepping.memories import BY_HEAD, Memory, memory_of
from expctl.backends.tf.strategy import compiles_scoring
from expctl.backends.tf.tracing import Traced, structure, traced
from expctl.backends.tf.values import Sparse, Value, dense, row_count
from expctl.core.errors import ExpctlError
from expctl.core.randomness import keys_for
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array
from expctl.data.dataset import DataSet
from expctl.graph.analysis.dependence import downstream
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.leaves import buffer
from expctl.graph.ops.shapes import matmul
from expctl.graph.stepping import Stepping, value_inputs

_SEEDS, _SHARED_SEED = "record seeds", "shared seed"
_BY_STEP = " by step"
"""Ends the name of a tensor that is [sequences, steps, ...], with any number of steps."""
_PROMPT, _PROMPTED = f"the prompt{_BY_STEP}", "steps of the prompt"


@dataclass(frozen=True)
class State:
    """Some sequences at the step whose scores were given last."""

    position: int
    given: Tensors
    """What was computed once from each sequence's record."""
    carried: Tensors
    count: int
    """How many they are. Under XLA, copies of the last fill the tensors up to a power of two."""
    room: int = 0
    """Under XLA, for how many steps the memories have room."""

    @property
    def rows(self) -> int:
        return int(self.given[_SEEDS].shape[0])


class _NeedsLayout(Exception):
    """A lowering asked where other steps lie."""


class _NoLayouts(dict[str | None, Layout]):
    """The layouts within a step, which has no other steps."""

    def __missing__(self, axis: str | None) -> Layout:
        raise _NeedsLayout


@dataclass
class _StepFrame(Frame):
    """One step of every sequence."""

    position: tf.Tensor | int = 0

    def positions(self, axis: str | None) -> tf.Tensor:
        return tf.fill([self.records], self.position)


class Stepper:
    """Runs a model on the tokens that it is given, and knows nothing of how they are chosen."""

    def __init__(self, model: Model, stepping: Stepping, precision: Precision) -> None:
        self._dtype, self._numerics = stored_type(precision), Numerics.of(precision)
        self._plan = stepping
        for node in stepping.graph.stored:
            if node.name not in model.tensors:
                raise ExpctlError(f"{node.owner} has no statistics yet; train the model first")
        folded = _folded(replace(model, graph=stepping.graph), stepping.scores, precision)
        self._graph = graph = folded.graph
        stored = {n.name: np.asarray(folded.tensors[n.name], self._dtype) for n in graph.stored}
        self._tensors = on_device(stored)
        early, late = self._parts = stepping.part(late=False), stepping.part(late=True)
        self._compiled = compiles_scoring(graph)
        memories = (memory_of(node, stepping, self._compiled) for node in (*early, *late))
        self._memories: dict[str, Memory] = {each.node.name: each for each in memories if each}
        read = {stepping.scores, *self._read_by([*early, *late])} - stepping.stepped
        self._fixed = sorted(name for name in read if graph[name].axis is None)
        self._given = sorted(name for name in read if graph[name].axis)
        self._held = sorted(self._read_by(late) & stepping.stepped - stepping.late)
        """The early values that wait for their step's token."""
        roles = stepping.scores, stepping.target, stepping.leader
        self._key = structure([list(graph)]), roles, precision
        self._functions: dict[Hashable, Traced] = {}

    def _read_by(self, nodes: Iterable[Node]) -> set[str]:
        """The values that these nodes need in each step."""
        read: set[str] = set()
        for node in nodes:
            memory = self._memories.get(node.name)
            read.update(node.inputs[:1] if memory and memory.begins_with else value_inputs(node))
        return read

    def start(
        self, data: DataSet | None, records: Array, tokens: Array, seed: int, identities: Array
    ) -> tuple[State, Array]:
        """Sequences that begin with `tokens`, [sequences, any], and the next token's log-softmax.

        `records` say which of the data each belongs to, and `identities` key its random ops.
        """
        feeds, count = Feed.all_of(self._plan.given, data, self._dtype), len(records)
        if self._compiled:
            rows = rounded(count)
            records, tokens, identities = (
                copied_up_to(x, rows) for x in (records, tokens, identities)
            )
        batch = data.take(records) if data and feeds else {}
        tokens = tokens.astype(np.int32)
        steps = tokens.shape[1] - bool(self._plan.leader)
        room = memory_size(steps + 1, self._plan.positions) if self._compiled else 0

        def started(capacity: Capacity | None) -> Any:
            arrays = (
                filled_arrays(feeds, batch, capacity) if capacity else feed_arrays(feeds, batch)
            )
            arrays[_SEEDS] = keys_for(seed, "scored record", identities)
            arrays[_SHARED_SEED] = keys_for(seed, "scoring", np.zeros(len(records)))
            if steps:
                more = capacity.room(self._plan.axis).longest - steps if capacity else 0
                arrays[_PROMPT] = np.pad(tokens, [(0, 0), (0, more)])
                arrays[_PROMPTED] = np.full(len(records), steps, np.int32)
            start = partial(self._start, feeds, capacity, room)
            name = "start", feeds, capacity, room, bool(steps)
            return self._call(name, start, bool(capacity), self._tensors, on_device(arrays))

        given, carried, holds = started(
            start_capacity(feeds, data, len(records), self._plan.axis, steps)
            if self._compiled
            else None
        )
        if not all(holds):  # XLA cannot fail with a message.
            given, carried, _ = started(None)
        last = tokens[:, -1] if tokens.size else np.zeros(len(tokens), np.int32)
        return self._stepped(State(steps - 1, given, carried, count, room), last, late=False)

    def advance(self, state: State, tokens: Array) -> tuple[State, Array]:
        """The sequences with a token more, and the log-softmax for the one after it."""
        return self._stepped(state, tokens, late=bool(self._plan.late))

    def pick(self, state: State, rows: Array, *, same_records: bool) -> State:
        """These of the sequences. With `same_records`, each place keeps its record."""
        count, rows = len(rows), rows.astype(np.int32)
        if self._compiled:  # The tensors never shrink, which would be one more compilation.
            rows = copied_up_to(rows, max(state.rows, rounded(count)))

        def picked(part: str, tensors: Tensors) -> Tensors:
            return tensors and self._call(part, _gathered, self._compiled, tensors, rows)

        given = state.given if same_records else picked("given", state.given)
        return replace(state, given=given, carried=picked("carried", state.carried), count=count)

    def _stepped(self, state: State, tokens: Array, *, late: bool) -> tuple[State, Array]:
        position, tokens = state.position + 1, tokens.astype(np.int32)
        if self._compiled:
            tokens = copied_up_to(tokens, state.rows)
            if position >= state.room:
                room = memory_size(position + 1, self._plan.positions)
                state = replace(state, carried=self._widened(state.carried, room), room=room)
        arguments = self._tensors, state.given, state.carried, tokens, np.int32(position)

        def stepped(xla: bool) -> Any:
            return self._call(("step", late), partial(self._step, late, xla), xla, *arguments)

        carried, logs, holds = stepped(self._compiled)
        if not all(holds):
            carried, logs, _ = stepped(False)
        return replace(state, position=position, carried=carried), logs.numpy()[: state.count]

    def _widened(self, carried: Tensors, room: int) -> Tensors:
        memories = self._memories.values()
        return carried | {n: x for each in memories for n, x in each.widened(carried, room).items()}

    def _call(self, name: Hashable, function: Any, xla: bool, *arguments: Any) -> Any:
        """XLA gets a trace for each set of shapes. Without it, one serves for all."""
        if self._compiled:
            name = name, xla, *(tuple(x.shape) for x in tf.nest.flatten(arguments))
        if name not in self._functions:
            specs = [
                _specs(x, self._compiled or x is self._tensors)
                if isinstance(x, dict)
                else _spec("", x, self._compiled)
                for x in arguments
            ]
            key = name, self._key, *tf.nest.flatten(specs)
            self._functions[name] = traced(key, function, specs, xla=xla, phase="scoring")
        return self._functions[name](*arguments)

    def _one_hot(self, name: str, tokens: tf.Tensor) -> dict[str, Value]:
        """A produced stream's value, if the graph reads it."""
        if name not in self._graph:
            return {}
        indices = tf.reshape(tokens, [-1, 1])
        ones = tf.ones_like(indices, self._numerics.dtype)
        return {name: Sparse(indices, ones, self._graph[name].known_shape)}

    def _start(
        self,
        feeds: tuple[Feed, ...],
        capacity: Capacity | None,
        room: int,
        tensors: Tensors,
        chunk: Tensors,
    ) -> tuple[Tensors, Tensors, Sequence[tf.Tensor]]:
        """What is computed once, and the memories after the steps of a prompt, all at once."""
        plan, memories, prompt = self._plan, self._memories.values(), None
        span = Span(tf.constant(0), tf.constant(capacity.records), capacity) if capacity else Span()
        frame, inputs = open_feeds(feeds, chunk, span, self._numerics)
        frame.records = row_count(chunk[_SEEDS])
        frame.scoring_seeds = Seeds(chunk[_SEEDS], chunk[_SHARED_SEED][0])
        roots = [*self._given, *(name for memory in memories for name in memory.begins_with)]
        if (tokens := chunk.get(_PROMPT)) is not None:
            prompt = frame.layouts[plan.axis] = (
                Padded(
                    chunk[_PROMPTED],
                    tf.ones_like(chunk[_PROMPTED], tf.bool),
                    capacity.room(plan.axis),
                )
                if capacity
                else Packed(chunk[_PROMPTED])
            )
            if plan.leader:
                inputs |= self._one_hot(plan.leader, prompt.unpadded(tokens[:, :-1]))
                tokens = tokens[:, 1:]
            inputs |= self._one_hot(plan.target, prompt.unpadded(tokens))
            roots += [name for memory in memories for name in memory.kept]
        values = lower(prepare(self._graph, roots, training=False), roots, frame, inputs, tensors)
        given, carried = {name: chunk[name] for name in (_SEEDS, _SHARED_SEED)}, Tensors()
        for name in self._given:
            if self._graph[name].is_sequence:
                layout = frame.layouts[plan.axis]
                given[name + _BY_STEP] = layout.padded(dense(values[name]), layout.padding_length)
            else:
                given[name] = dense(values[name])
        for memory in memories:
            (carried if memory.kept else given).update(memory.initial(values, frame))
        carried = self._widened(carried, room) if room else carried
        for memory in memories if prompt else ():
            carried |= memory.extended(carried, values, prompt)
        return given, carried, _holds([frame])

    def _step(
        self,
        late: bool,
        xla: bool,
        tensors: Tensors,
        given: Tensors,
        carried: Tensors,
        tokens: tf.Tensor,
        position: tf.Tensor,
    ) -> tuple[Tensors, tf.Tensor, Sequence[tf.Tensor]]:
        """With `late`, the rest of the step before, whose tokens these are. Then the early part."""
        plan, rows, state = self._plan, row_count(tokens), given | carried
        mask = tf.ones([rows], self._numerics.dtype) if xla else None
        stages = prepare(self._graph, self._fixed, training=False)
        seeds = Seeds(given[_SEEDS], given[_SHARED_SEED][0])
        once = Frame(self._numerics, rows, mask=mask, scoring_seeds=seeds)
        frames = [once]
        fixed = lower(stages, self._fixed, once, {}, tensors)

        def part(is_late: bool, values: dict[str, Value]) -> dict[str, Value]:
            now = position - int(is_late)
            frame = _StepFrame(
                self._numerics, rows, _NoLayouts(), mask, stepping=True, position=now
            )
            frames.append(frame)
            frame.scoring_seeds = seeds
            frame.stepping_seeds = step_seeds(given[_SEEDS], frame.positions(plan.axis))
            values |= fixed
            for name in self._given:
                values[name] = (
                    given[name] if name in given else tf.gather(given[name + _BY_STEP], now, axis=1)
                )
            for node in self._parts[is_late]:
                values[node.name] = self._computed(node, values, state, frame)
            for memory in self._memories.values():
                if memory.node.is_delay and (memory.kept[0] in plan.late) == is_late:
                    state.update(memory.extended(state, values))
            return values

        if late:
            held: dict[str, Value] = {name: state[f"{name} held"] for name in self._held}
            part(True, held | self._one_hot(plan.target, tokens))
        values = part(False, self._one_hot(plan.leader or "", tokens))
        state |= {f"{name} held": dense(values[name]) for name in self._held}
        size = self._graph[plan.scores].size
        scores = tf.broadcast_to(tf.reshape(dense(values[plan.scores]), [-1, size]), [rows, size])
        return (
            {n: x for n, x in state.items() if n not in given},
            tf.nn.log_softmax(scores),
            _holds(frames),
        )

    def _computed(
        self, node: Node, values: Mapping[str, Value], state: Tensors, frame: Frame
    ) -> Value:
        """A node at one step. A memory of more than delayed steps first takes this one in."""
        site = Site(node, tuple(self._graph[name] for name in node.inputs), frame)
        if memory := self._memories.get(node.name):
            if not node.is_delay:
                state.update(memory.extended(state, values))
            return memory.read(state, values, site)
        used, axis_only = value_inputs(node), tf.zeros([frame.records], site.dtype)
        operands = [values[name] if name in used else axis_only for name in node.inputs]
        try:
            value = find_lowering(node.definition)(site, operands)
        except _NeedsLayout:
            message = f"{node.owner}: {node.op} reads other steps, so generate cannot step it"
            raise ExpctlError(message) from None
        # Keeps a product apart from its bias: fused, oneDNN takes half as long again for one row.
        return tf.ensure_shape(value, [None, *node.known_shape]) if node.is_a(matmul) else value


def _folded(model: Model, root: str, precision: Precision) -> Model:
    """The model with what follows from its stored values alone, such as a transpose, stored too."""
    graph = model.graph
    used = {root, *(name for node in graph if node.axis for name in node.inputs)}
    used &= downstream(graph, {node.name for node in graph.stored})
    used -= downstream(graph, {node.name for node in graph if node.definition.random})
    names = [n.name for n in graph if n.name in used and not (n.axis or n.is_stored)]
    if not names:
        return model
    evaluator = Evaluator(model, names, None, precision)
    nodes, tensors = dict(graph.nodes), dict(model.tensors)
    for name, column in evaluator.values(evaluator.tensors_of({})).items():
        shape = graph[name].known_shape
        nodes[name] = Node(name, buffer.name, attrs={"shape": shape}, shape=shape)
        tensors[name] = column.dense().reshape(shape)
    needed = {node.name: node for node in Graph(nodes).needed([root])}
    return replace(model, graph=Graph(needed), tensors=tensors)


def _spec(name: str, x: tf.Tensor | Array, exact: bool) -> tf.TensorSpec:
    by_step = name.endswith(_BY_STEP)
    free = () if exact else (0, 2) if name.endswith(BY_HEAD) else (0, 1) if by_step else (0,)
    return tf.TensorSpec([None if at in free else n for at, n in enumerate(x.shape)], x.dtype)


def _specs(tensors: Tensors, exact: bool) -> dict[str, tf.TensorSpec]:
    return {name: _spec(name, x, exact) for name, x in tensors.items()}


def _holds(frames: Iterable[Frame]) -> list[tf.Tensor]:
    found = [holds for frame in frames if (holds := frame.holds()) is not None]
    return [tf.reduce_all(found)] if found else []


def _gathered(tensors: Tensors, rows: tf.Tensor) -> Tensors:
    return {name: tf.gather(x, rows) for name, x in tensors.items()}
