"""What an op keeps of other steps: a delay's values, a convolution's window, attention's keys.

All sequences of a minibatch are at the same step. A tensor's first axis is the sequence.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import tensorflow as tf

from expctl.backends.tf.feeds import Tensors
from expctl.backends.tf.frame import Frame, Site
from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.values import Sparse, Value, dense, with_rank
from expctl.graph.node import Node
from expctl.graph.ops.attention import attend
from expctl.graph.stepping import Stepping

Values = Mapping[str, Value]

BY_HEAD = " by head"
"""Ends the name of a tensor that is [sequences, heads, steps, size], with any number of steps."""


@dataclass(frozen=True)
class Memory(ABC):
    """The state of one node, as some named tensors."""

    node: Node
    inputs: Sequence[Node]
    fixed: bool
    """Whether its tensors keep their shapes from step to step, as XLA needs."""

    @property
    def kept(self) -> Sequence[str]:
        """The nodes whose steps it keeps."""
        return self.node.inputs[:1]

    @property
    def begins_with(self) -> Sequence[str]:
        """The nodes that `initial` reads. They do not depend on what is produced."""
        return ()

    @abstractmethod
    def initial(self, values: Values, frame: Frame) -> Tensors:
        """The state before the first step."""

    def widened(self, state: Tensors, steps: int) -> Tensors:
        """What must change in a `fixed` state, to have room for so many steps."""
        return {}

    def extended(self, state: Tensors, values: Values, prompt: Layout | None = None) -> Tensors:
        """The state after one more step of each sequence, or after all those of a prompt."""
        old, new = state[self.node.name], self._samples(values[self.node.inputs[0]])
        new = tf.reshape(new, [-1, *old.shape[2:]])
        joined = tf.concat([old, prompt.padded(new) if prompt else new[:, None]], 1)
        return {self.node.name: _latest(joined, 1, old.shape[1], prompt)}

    def _samples(self, value: Value) -> tf.Tensor:
        return dense(value)

    @abstractmethod
    def read(self, state: Tensors, values: Values, site: Site) -> Value:
        """The node's value at this step."""


class Delayed(Memory):
    """The last steps of a delay's input, oldest first."""

    @property
    def begins_with(self) -> Sequence[str]:
        return self.node.inputs[1:]

    def initial(self, values: Values, frame: Frame) -> Tensors:
        shape = self.node.known_shape
        first = with_rank(dense(values[self.node.inputs[1]]), len(shape) + 1)
        size = [frame.records, self.node.attrs["steps"], *shape]
        return {self.node.name: tf.broadcast_to(first, size)}

    def read(self, state: Tensors, values: Values, site: Site) -> Value:
        return state[self.node.name][:, 0]


class DelayedTokens(Memory):
    """The numbers of the last tokens, or −1 before the first, so that they stay sparse."""

    def initial(self, values: Values, frame: Frame) -> Tensors:
        return {self.node.name: tf.fill([frame.records, self.node.attrs["steps"]], -1)}

    def _samples(self, value: Value) -> tf.Tensor:
        assert isinstance(value, Sparse)
        return value.indices

    def read(self, state: Tensors, values: Values, site: Site) -> Value:
        token = state[self.node.name][:, :1]
        return Sparse(tf.maximum(token, 0), tf.cast(token >= 0, site.dtype), self.node.known_shape)


class Window(Memory):
    """The steps that a causal convolution reaches over, with this one."""

    def initial(self, values: Values, frame: Frame) -> Tensors:
        reach = (self.node.attrs["size"] - 1) * self.node.attrs["dilation"] + 1
        size = [frame.records, reach, *self.inputs[0].known_shape]
        return {self.node.name: tf.zeros(size, frame.numerics.dtype)}

    def read(self, state: Tensors, values: Values, site: Site) -> Value:
        return state[self.node.name][:, :: self.node.attrs["dilation"]]


class Cache(Memory):
    """The keys and values that a causal attention sees, with those of this step."""

    @property
    def kept(self) -> Sequence[str]:
        return self.node.inputs[1:]

    @property
    def _names(self) -> list[str]:
        return [f"{self.node.name} {part}{BY_HEAD}" for part in ("keys", "values")]

    @property
    def _heads(self) -> int:
        return int(self.node.attrs["kv_heads"] or self.node.attrs["heads"])

    def _by_head(self, value: Value, size: int, layout: Layout | None) -> tf.Tensor:
        if layout:
            return layout.by_head(tf.reshape(dense(value), [-1, size]), self._heads)
        return tf.reshape(dense(value), [-1, self._heads, 1, size // self._heads])

    def initial(self, values: Values, frame: Frame) -> Tensors:
        sizes = [[frame.records, self._heads, 0, x.size // self._heads] for x in self.inputs[1:]]
        empty = [tf.zeros(size, frame.numerics.dtype) for size in sizes]
        return dict(zip(self._names, empty, strict=True))

    def widened(self, state: Tensors, steps: int) -> Tensors:
        more = min(steps, self.node.attrs["window"] or steps) - state[self._names[0]].shape[2]
        before = [(0, 0), (0, 0), (more, 0), (0, 0)]
        return {name: tf.pad(state[name], before) for name in self._names if more > 0}

    def extended(self, state: Tensors, values: Values, prompt: Layout | None = None) -> Tensors:
        window, longer = self.node.attrs["window"], {}
        for name, x in zip(self._names, self.inputs[1:], strict=True):
            joined = tf.concat([state[name], self._by_head(values[x.name], x.size, prompt)], 2)
            if self.fixed:
                longer[name] = _latest(joined, 2, state[name].shape[2], prompt)
            else:
                longer[name] = joined[:, :, -window:] if window else joined
        return longer

    def read(self, state: Tensors, values: Values, site: Site) -> Value:
        keys, contents = (state[name] for name in self._names)
        product, size = site.frame.numerics.product, keys.shape[-1]
        query = site.filled(dense(values[self.node.inputs[0]])) / sqrt(size)
        query = tf.reshape(query, [-1, self._heads, self.node.attrs["heads"] // self._heads, size])
        scores = product(lambda a, b: tf.matmul(a, b, transpose_b=True), query, keys)
        mixed = product(tf.matmul, self._weights(scores, state, site), contents)
        return tf.reshape(mixed, [-1, self.node.size])

    def _weights(self, scores: tf.Tensor, state: Tensors, site: Site) -> tf.Tensor:
        if self.fixed:  # This step is the last of the room, which begins before the first step.
            back = tf.range(scores.shape[-1] - 1, -1, -1)
            seen = back <= site.frame.positions(self.node.axis)[:, None, None, None]
            scores = tf.where(seen, scores, site.dtype.min)
        return tf.nn.softmax(scores)


class Source(Cache):
    """The keys and values of a sequence that is given whole, such as an encoder's."""

    @property
    def kept(self) -> Sequence[str]:
        return ()

    @property
    def begins_with(self) -> Sequence[str]:
        return self.node.inputs[1:]

    def initial(self, values: Values, frame: Frame) -> Tensors:
        layout = frame.layouts[self.inputs[1].axis]
        state = {f"{self.node.name} length": layout.lengths}
        for name, x in zip(self._names, self.inputs[1:], strict=True):
            state[name] = self._by_head(values[x.name], x.size, layout)
        return state

    def widened(self, state: Tensors, steps: int) -> Tensors:
        return {}

    def extended(self, state: Tensors, values: Values, prompt: Layout | None = None) -> Tensors:
        return {}

    def _weights(self, scores: tf.Tensor, state: Tensors, site: Site) -> tf.Tensor:
        steps, attrs = tf.range(tf.shape(scores)[-1]), self.node.attrs
        seen = steps < state[f"{self.node.name} length"][:, None]
        if attrs["causal"]:
            back = site.frame.positions(self.node.axis)[:, None] - steps
            seen &= (back >= 0) & (back < (attrs["window"] or tf.int32.max))
        seen = seen[:, None, None]
        return tf.nn.softmax(tf.where(seen, scores, site.dtype.min)) * tf.cast(seen, site.dtype)


def _latest(joined: tf.Tensor, axis: int, size: int, prompt: Layout | None) -> tf.Tensor:
    """The last steps, after one step or a prompt has been joined to so many. Padding may follow."""
    if prompt:
        return tf.gather(joined, prompt.lengths[0] + tf.range(size), axis=axis)
    return joined[*[slice(None)] * axis, 1:]


def memory_of(node: Node, stepping: Stepping, fixed: bool) -> Memory | None:
    """That of a stepped node, if it looks at other steps."""
    inputs = [stepping.graph[name] for name in node.inputs]
    if node.is_a(attend):
        return (Cache if stepping.remembers(node) else Source)(node, inputs, fixed)
    if not node.is_delay:
        return Window(node, inputs, fixed) if stepping.remembers(node) else None
    x, first = inputs
    of_tokens = x.is_input and first.is_constant and not np.any(first.attrs["value"])
    return (DelayedTokens if of_tokens else Delayed)(node, inputs, fixed)
