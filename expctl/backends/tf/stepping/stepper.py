"""Gives the scores of the next token for many sequences, in one traced call for each token."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.devices import on_device
from expctl.backends.tf.evaluator import Evaluator
from expctl.backends.tf.feeds import Feed, Span, Tensors, feed_arrays, feed_specs, open_feeds
from expctl.backends.tf.frame import Frame, Site, find_lowering
from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Seeds, step_seeds
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.stepping.memories import BY_HEAD, Memory, memory_of
from expctl.backends.tf.tracing import Traced, structure, traced
from expctl.backends.tf.values import Sparse, Value, dense
from expctl.core.errors import ExpctlError
from expctl.core.randomness import keys_for
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array
from expctl.data.dataset import DataSet
from expctl.graph.analysis.roles import downstream
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.leaves import buffer
from expctl.graph.ops.shapes import matmul
from expctl.graph.stepping import Stepping, value_inputs

_SEEDS, _SHARED_SEED = "record seeds", "shared seed"
_BY_STEP = " by step"
"""Ends the name of a tensor that is [sequences, steps, ...], with any number of steps."""


@dataclass(frozen=True)
class State:
    """Some sequences at the step whose scores were given last."""

    position: int
    given: Tensors
    """What was computed once from each sequence's record."""
    carried: Tensors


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
        self._memories: dict[str, Memory] = {
            node.name: memory for node in (*early, *late) if (memory := memory_of(node, stepping))
        }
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
        feeds = Feed.all_of(self._plan.given, data, self._dtype)
        arrays = feed_arrays(feeds, data.take(records)) if data and feeds else {}
        arrays[_SEEDS] = keys_for(seed, "scored record", identities)
        arrays[_SHARED_SEED] = keys_for(seed, "scoring", np.zeros(len(records)))
        tokens = tokens.astype(np.int32)
        steps = tokens.shape[1] - bool(self._plan.leader)
        chunk = on_device(arrays | ({"tokens": tokens} if steps else {}))

        def specs() -> Any:
            own = {name: _spec(name, x) for name, x in chunk.items()} | feed_specs(feeds)
            if steps:
                own["tokens"] = tf.TensorSpec([None, None], tf.int32)
            return self._stored_specs(), own

        start = self._traced(("start", feeds, bool(steps)), partial(self._start, feeds), specs)
        given, carried = start(self._tensors, chunk)
        last = tokens[:, -1] if tokens.size else np.zeros(len(tokens), np.int32)
        return self._stepped(State(steps - 1, given, carried), last, late=False)

    def advance(self, state: State, tokens: Array) -> tuple[State, Array]:
        """The sequences with a token more, and the log-softmax for the one after it."""
        return self._stepped(state, tokens, late=bool(self._plan.late))

    def pick(self, state: State, rows: Array, *, same_records: bool) -> State:
        """These of the sequences. With `same_records`, each place keeps its record."""

        def picked(tensors: Tensors) -> Tensors:
            if not tensors:
                return tensors
            specs = _specs(tensors), tf.TensorSpec([None], tf.int32)
            gather = self._traced(("pick", *specs[0].items()), _gathered, lambda: specs)
            found: Tensors = gather(tensors, rows.astype(np.int32))
            return found

        given = state.given if same_records else picked(state.given)
        return State(state.position, given, picked(state.carried))

    def _stepped(self, state: State, tokens: Array, *, late: bool) -> tuple[State, Array]:
        def specs() -> Any:
            numbers = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
            return self._stored_specs(), _specs(state.given), _specs(state.carried), *numbers

        step = self._traced(("step", late), partial(self._step, late), specs)
        position = state.position + 1
        numbers = tokens.astype(np.int32), np.int32(position)
        carried, logs = step(self._tensors, state.given, state.carried, *numbers)
        return State(position, state.given, carried), logs.numpy()

    def _stored_specs(self) -> dict[str, tf.TensorSpec]:
        return {name: tf.TensorSpec.from_tensor(x) for name, x in self._tensors.items()}

    def _traced(self, name: Hashable, function: Any, specs: Callable[[], Any]) -> Traced:
        if name not in self._functions:
            key = name, self._key
            self._functions[name] = traced(key, function, specs(), xla=False, phase="scoring")
        return self._functions[name]

    def _one_hot(self, name: str, tokens: tf.Tensor) -> dict[str, Value]:
        """A produced stream's value, if the graph reads it."""
        if name not in self._graph:
            return {}
        indices = tf.reshape(tokens, [-1, 1])
        ones = tf.ones_like(indices, self._numerics.dtype)
        return {name: Sparse(indices, ones, self._graph[name].known_shape)}

    def _start(
        self, feeds: tuple[Feed, ...], tensors: Tensors, chunk: Tensors
    ) -> tuple[Tensors, Tensors]:
        """What is computed once, and the memories after the steps of a prompt, all at once."""
        plan, memories = self._plan, self._memories.values()
        frame, inputs = open_feeds(feeds, chunk, Span(), self._numerics)
        frame.records = tf.size(chunk[_SEEDS])
        frame.scoring_seeds = Seeds(chunk[_SEEDS], chunk[_SHARED_SEED][0])
        roots = [*self._given, *(name for memory in memories for name in memory.begins_with)]
        if (tokens := chunk.get("tokens")) is not None:
            if plan.leader:
                inputs |= self._one_hot(plan.leader, tokens[:, :-1])
                tokens = tokens[:, 1:]
            inputs |= self._one_hot(plan.target, tokens)
            frame.layouts[plan.axis] = Packed(tf.fill([frame.records], tf.shape(tokens)[1]))
            roots += [name for memory in memories for name in memory.kept]
        values = lower(prepare(self._graph, roots, training=False), roots, frame, inputs, tensors)
        given, carried = {name: chunk[name] for name in (_SEEDS, _SHARED_SEED)}, Tensors()
        for name in self._given:
            if self._graph[name].is_sequence:
                layout = frame.layouts[plan.axis]
                steps = tf.maximum(layout.longest, 1)
                given[name + _BY_STEP] = layout.padded(dense(values[name]), steps)
            else:
                given[name] = dense(values[name])
        for memory in memories:
            (carried if memory.kept else given).update(memory.initial(values, frame))
            if tokens is not None:
                carried |= memory.extended(carried, values, tf.shape(tokens)[1])
        return given, carried

    def _step(
        self,
        late: bool,
        tensors: Tensors,
        given: Tensors,
        carried: Tensors,
        tokens: tf.Tensor,
        position: tf.Tensor,
    ) -> tuple[Tensors, tf.Tensor]:
        """With `late`, the rest of the step before, whose tokens these are. Then the early part."""
        plan, rows, state = self._plan, tf.size(tokens), given | carried
        stages = prepare(self._graph, self._fixed, training=False)
        seeds = Seeds(given[_SEEDS], given[_SHARED_SEED][0])
        once = Frame(self._numerics, rows, scoring_seeds=seeds)
        fixed = lower(stages, self._fixed, once, {}, tensors)

        def part(is_late: bool, values: dict[str, Value]) -> dict[str, Value]:
            now = position - int(is_late)
            frame = _StepFrame(self._numerics, rows, _NoLayouts(), stepping=True, position=now)
            frame.scoring_seeds = seeds
            frame.stepping_seeds = step_seeds(given[_SEEDS], frame.positions(plan.axis))
            values |= fixed
            for name in self._given:
                values[name] = given[name] if name in given else given[name + _BY_STEP][:, now]
            for node in self._parts[is_late]:
                values[node.name] = self._computed(node, values, state, frame)
            for memory in self._memories.values():
                if memory.node.is_delay and (memory.kept[0] in plan.late) == is_late:
                    state.update(memory.extended(state, values, 1))
            return values

        if late:
            held: dict[str, Value] = {name: state[f"{name} held"] for name in self._held}
            part(True, held | self._one_hot(plan.target, tokens))
        values = part(False, self._one_hot(plan.leader or "", tokens))
        state |= {f"{name} held": dense(values[name]) for name in self._held}
        size = self._graph[plan.scores].size
        scores = tf.broadcast_to(tf.reshape(dense(values[plan.scores]), [-1, size]), [rows, size])
        return {n: x for n, x in state.items() if n not in given}, tf.nn.log_softmax(scores)

    def _computed(
        self, node: Node, values: Mapping[str, Value], state: Tensors, frame: Frame
    ) -> Value:
        """A node at one step. A memory of more than delayed steps first takes this one in."""
        site = Site(node, tuple(self._graph[name] for name in node.inputs), frame)
        if memory := self._memories.get(node.name):
            if not node.is_delay:
                state.update(memory.extended(state, values, 1))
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
    for name, column in evaluator.values({}).items():
        shape = graph[name].known_shape
        nodes[name] = Node(name, buffer.name, attrs={"shape": shape}, shape=shape)
        tensors[name] = column.dense().reshape(shape)
    needed = {node.name: node for node in Graph(nodes).needed([root])}
    return replace(model, graph=Graph(needed), tensors=tensors)


def _spec(name: str, x: tf.Tensor) -> tf.TensorSpec:
    free = (0, 2) if name.endswith(BY_HEAD) else (0, 1) if name.endswith(_BY_STEP) else (0,)
    return tf.TensorSpec([None if at in free else n for at, n in enumerate(x.shape)], x.dtype)


def _specs(tensors: Tensors) -> dict[str, tf.TensorSpec]:
    return {name: _spec(name, x) for name, x in tensors.items()}


def _gathered(tensors: Tensors, rows: tf.Tensor) -> Tensors:
    return {name: tf.gather(x, rows) for name, x in tensors.items()}
