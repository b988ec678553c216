"""A cycle through `past_value` or `future_value`, run one step at a time.

The layout's timeline says which rows a step works on. Whatever is not part of the cycle has been
computed before it, for all steps at once. The backward pass is a second loop, written here so that
a weight's gradient is one product after it and not one in each step.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Frame, Site, find_lowering
from expctl.backends.tf.layouts.timeline import Moment
from expctl.backends.tf.loops.products import Weights, with_products
from expctl.backends.tf.ops.delays import carry_on, history
from expctl.backends.tf.ops.fused import loop_product
from expctl.backends.tf.sums import gradients_of
from expctl.backends.tf.values import Value, dense, pad_rows, row_count
from expctl.graph.loops import Loop, state_shape
from expctl.graph.node import Node

Tensors = dict[str, tf.Tensor]

_HOLDS = "~holds"
"""Among the states of a compiled loop, whether all requirements have been met so far."""


@dataclass
class Recurrence:
    """One loop of one minibatch, as TensorFlow computes it."""

    loop: Loop
    nodes: Mapping[str, Node]
    frame: Frame

    def __post_init__(self) -> None:
        loop, inside = self.loop, self.loop.names
        self.delays = loop.delays
        delayed = {node.inputs[0] for node in self.delays}
        self.body = with_products(loop.body, self.nodes, {*loop.wanted, *delayed})
        self.products = [node for node in self.body if node.is_a(loop_product)]
        self.outside = list(
            dict.fromkeys(x for n in self.body for x in n.inputs if x not in inside)
        )
        uses = Counter(name for node in self.body for name in node.inputs)
        self.addends = {
            name: node.name
            for node in self.products
            for name in node.inputs[2:]
            if name not in inside and uses[name] == 1 and self.nodes[name].is_sequence
        }
        """Inputs that are only added to a product, and so have that product's gradient."""
        carried = delayed if self.frame.windows else ()
        self.results = replace(loop, wanted={*loop.wanted, *carried}).results
        self.timeline = self.frame.layouts[loop.axis].timeline(loop.backwards)
        draws = any(node.definition.random for node in self.body)
        self.seeds = None
        if draws:  # A GPU gathers no unsigned numbers.
            seeds = tf.bitcast(self.frame.row_seeds(loop.axis), tf.int32)
            self.seeds = self.timeline.by_step(seeds)

    def _frame_at(self, moment: Moment) -> Frame:
        frame = replace(self.frame, records=moment.rows, stepping=True, splits={}, required=[])
        if self.seeds is not None:
            frame.stepping_seeds = tf.bitcast(moment.of_steps(self.seeds), tf.uint32)
        return frame

    def _site(self, node: Node, frame: Frame) -> Site:
        return Site(node, tuple(self.nodes[name] for name in node.inputs), frame)

    def run(self, values: Mapping[str, Value]) -> Tensors:
        """The values of the loop's nodes that are needed after it."""
        sites = [self._site(node, self.frame) for node in self.delays]
        before = {s.node.name: history(s, dense(values[s.node.inputs[1]])) for s in sites}
        given = {name: dense(values[name]) for name in self.outside}
        given |= {
            n.name: before[n.name][:, 0] if _is_short(n) else before[n.name] for n in self.delays
        }
        for name, x in given.items():
            if self.nodes[name].axis and (name in before or not self.nodes[name].is_sequence):
                given[name] = self.timeline.by_lane(x)

        def solve(*flat: tf.Tensor) -> Any:
            inputs = dict(zip(given, flat, strict=True))
            results, saved = self._forward(inputs)
            return results, lambda *gradients: self._backward(inputs, saved, gradients)

        if self.frame.differentiated:
            solved = tf.nest.flatten(tf.custom_gradient(solve)(*given.values()))
        else:
            solved, _ = self._forward(given)
        results = {node.name: x for node, x in zip(self.results, solved, strict=True)}
        for site in sites if self.frame.windows else ():
            carry_on(site, before[site.node.name], results[site.node.inputs[0]])
        return results

    def _step(
        self, values: Tensors, frame: Frame, weights: Mapping[str, Weights], known: Tensors
    ) -> Tensors:
        """All the loop's nodes at one step, and under a delay's name its next state.

        `values` are the inputs and the states. A product that is `known` is not computed again.
        """
        now = values | {n.name: values[n.name][:, 0] for n in self.delays if not _is_short(n)}
        for node in self.body:
            if not node.is_a(loop_product):
                inputs = [now[name] for name in node.inputs]
                now[node.name] = dense(
                    find_lowering(node.definition)(self._site(node, frame), inputs)
                )
                continue
            x, matrix, *addends = node.inputs
            if node.name in known:
                others = (now[name] for name in addends if name not in self.addends)
                now[node.name] = weights[matrix].known(known[node.name], now[x], *others)
            else:
                now[node.name] = weights[matrix].times(now[x], *(now[name] for name in addends))
        for node in self.delays:
            latest = now[node.inputs[0]]
            if not _is_short(node):
                latest = tf.concat([values[node.name][:, 1:], latest[:, None]], 1)
            now[_next(node)] = latest
        return now

    def _weights(self, given: Tensors) -> dict[str, Weights]:
        names = dict.fromkeys(node.inputs[1] for node in self.products)
        return {name: Weights(given[name], self.frame.numerics) for name in names}

    def _inputs_at(self, inputs: Tensors, moment: Moment) -> Tensors:
        def now(node: Node, x: tf.Tensor) -> tf.Tensor:
            return (
                moment.of_steps(x) if node.is_sequence else moment.of_lanes(x) if node.axis else x
            )

        return {name: now(self.nodes[name], x) for name, x in inputs.items()}

    def _forward(self, given: Tensors) -> tuple[list[tf.Tensor], dict[str, Any]]:
        """The results, and the inputs, states and products of every step."""
        timeline, dtype, weights = self.timeline, self.frame.numerics.dtype, self._weights(given)
        inputs = {
            name: timeline.by_step(given[name]) if self.nodes[name].is_sequence else given[name]
            for name in self.outside
        }
        kept = {node.name: node for node in self.results}
        if self.frame.differentiated:
            kept |= {node.name: node for node in self.products}
            kept |= {_state(n): replace(n, shape=state_shape(n)) for n in self.delays}

        def body(moment: Moment, carried: Tensors, arrays: dict[str, Any]) -> Any:
            states = {node.name: moment.of_lanes(carried[node.name]) for node in self.delays}
            frame = self._frame_at(moment)
            now = self._step(self._inputs_at(inputs, moment) | states, frame, weights, {})
            now |= {_state(node): states[node.name] for node in self.delays}
            after = {n.name: moment.onward(now[_next(n)], states[n.name]) for n in self.delays}
            if _HOLDS in carried:
                after[_HOLDS] = tf.reduce_all([carried[_HOLDS], *frame.required])
            return after, {name: moment.write(array, now[name]) for name, array in arrays.items()}

        carried = {node.name: given[node.name] for node in self.delays}
        carried |= {_HOLDS: tf.constant(True)} if self.frame.compiled else {}
        arrays = {name: timeline.array(node.known_shape, dtype) for name, node in kept.items()}
        carried, arrays = timeline.run(body, carried, arrays, reverse=False)
        self.frame.required += [carried[_HOLDS]] if _HOLDS in carried else []
        results = [timeline.by_record(timeline.joined(arrays[node.name])) for node in self.results]
        return results, inputs | arrays

    def _backward(
        self, given: Tensors, saved: dict[str, Any], gradients: Sequence[Any]
    ) -> list[tf.Tensor]:
        timeline, dtype, weights = self.timeline, self.frame.numerics.dtype, self._weights(given)
        arriving = {
            node.name: timeline.by_step(tf.convert_to_tensor(gradient))
            for node, gradient in zip(self.results, gradients, strict=True)
        }
        # Weights that only the products use have no gradient to sum within the loop.
        direct = {x for n in self.body for x in n.inputs[:: 2 if n.is_a(loop_product) else 1]}
        inputs = {x: saved[x] for x in self.outside if x in direct and x not in self.addends}
        stepped = [name for name in inputs if self.nodes[name].is_sequence]
        summed = [name for name in inputs if name not in stepped]

        def body(moment: Moment, carried: Tensors, arrays: dict[str, Any]) -> Any:
            values = self._inputs_at(inputs, moment)
            values |= {node.name: moment.read(saved[_state(node)]) for node in self.delays}
            # A gradient with respect to a tensor from outside the loop's body needs a copy in it.
            values |= {name: tf.identity(values[name]) for name in summed}
            known = {node.name: moment.read(saved[node.name]) for node in self.products}
            now = self._step(values, self._frame_at(moment), weights, known)
            ends = [(now[name], moment.arriving(gradient)) for name, gradient in arriving.items()]
            ends += [(now[_next(n)], _grown(carried[n.name], moment.rows)) for n in self.delays]
            sources = {name: values[name] for name in (*stepped, *carried)}
            sources |= {node.name: now[node.name] for node in self.products}
            found = _gradients(ends, sources)
            found |= {_left(node): now[node.inputs[0]] for node in self.products}
            totals = {x: carried[x] + _grown(found[x], row_count(given[x])) for x in summed}
            states = {node.name: found[node.name] for node in self.delays}
            arrays = {name: moment.write(array, found[name]) for name, array in arrays.items()}
            return totals | states, arrays

        carried = {name: tf.zeros_like(given[name]) for name in summed}
        carried |= {node.name: timeline.no_gradient(given[node.name]) for node in self.delays}
        kept = {name: self.nodes[name] for name in stepped} | {n.name: n for n in self.products}
        kept |= {_left(node): self.nodes[node.inputs[0]] for node in self.products}
        arrays = {name: timeline.array(node.known_shape, dtype) for name, node in kept.items()}
        carried, arrays = timeline.run(body, carried, arrays, reverse=True)

        joined = {name: timeline.joined(array) for name, array in arrays.items()}
        found = {name: _grown(x, row_count(given[name])) for name, x in carried.items()}
        origins = dict(zip(stepped, stepped, strict=True)) | self.addends
        found |= {
            name: timeline.gradient_by_record(joined[origin]) for name, origin in origins.items()
        }
        for node in self.products:
            sides = joined[_left(node)], joined[node.name]
            product = self.frame.numerics.product(partial(tf.matmul, transpose_a=True), *sides)
            name, gradient = node.inputs[1], tf.expand_dims(product, 0)
            found[name] = found[name] + gradient if name in found else gradient
        return [tf.ensure_shape(found[name], x.shape) for name, x in given.items()]


def _is_short(delay: Node) -> bool:
    """Whether the delay's state is its value, and not some steps of it."""
    return state_shape(delay) == delay.shape


def _state(delay: Node) -> str:
    return f"{delay.name}~state"


def _next(delay: Node) -> str:
    return f"{delay.name}~next"


def _left(product: Node) -> str:
    return f"{product.name}~left"


def _grown(x: tf.Tensor, rows: tf.Tensor | int) -> tf.Tensor:
    """x with rows of zeros for the sequences that have ended."""
    if isinstance(rows, int) and x.shape[0] == rows:
        return x
    return tf.ensure_shape(pad_rows(x, 0, rows - tf.shape(x)[0]), [None, *x.shape[1:]])


def _gradients(ends: list[tuple[tf.Tensor, tf.Tensor]], sources: Tensors) -> Tensors:
    outputs, incoming = zip(*ends, strict=True)
    found = gradients_of(list(outputs), list(sources.values()), list(incoming))
    return dict(zip(sources, found, strict=True))
