"""What the lowering of one minibatch shares, and the table of lowerings."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.values import Axis, Value, dense, row_count, take
from expctl.core.errors import ExpctlError
from expctl.core.plugins import Registry
from expctl.graph.node import RECORD, Node


@dataclass(frozen=True)
class Training:
    """What only a training step knows."""

    record_keys: tf.Tensor
    """32 random bits for each record, from the seed and its place in the order of training."""
    update_key: tf.Tensor
    dropout_rate: tf.Tensor


@dataclass(frozen=True)
class Windows:
    """Under truncation, each record is a window on a longer sequence."""

    begins: tf.Tensor
    continues: tf.Tensor
    """Whether the sequence goes on in the next minibatch."""
    slots: tf.Tensor
    carried: Mapping[str, tf.Tensor]
    """For each delay, the last steps of its input in each slot: [slots, steps, ...]."""


@dataclass
class Frame:
    numerics: Numerics
    records: tf.Tensor | int
    axes: dict[str | None, Axis] = field(default_factory=dict)
    mask: tf.Tensor | None = None
    """In a step of fixed size: 1 for real records, and 0 for the copies that fill it up."""
    differentiated: bool = False
    """Whether gradients will be asked for, so that loops must keep their steps."""
    training: Training | None = None
    windows: Windows | None = None
    stepping: bool = False
    """Within a loop, where every value that depends on data has a row per running sequence."""
    statistics: dict[str, tf.Tensor] = field(default_factory=dict)
    """Collects each batch norm's moments."""
    carried: dict[str, tf.Tensor] = field(default_factory=dict)
    """Collects what the next window needs."""
    required: list[tf.Tensor] = field(default_factory=list)
    """Collects the conditions of `Site.require` in a compiled step, which cannot fail."""
    counted: dict[str, tf.Tensor] = field(default_factory=dict)
    """For a node of which only some rows are samples: 1 for those, and 0 for the others."""
    uncounted: dict[str, tf.Tensor] = field(default_factory=dict)
    """What such a node's sum has beyond its samples."""
    splits: dict[object, list[tf.Tensor]] = field(default_factory=dict)

    @property
    def compiled(self) -> bool:
        """Whether the step has a fixed size, and so XLA fuses its ops."""
        return self.mask is not None

    def rows(self, axis: str | None) -> tf.Tensor | int:
        if axis is None:
            return 1
        return self.records if axis == RECORD or self.stepping else tf.size(self.axes[axis].rows)

    def total(self, node: Node, value: Value) -> tuple[tf.Tensor, tf.Tensor]:
        """The sum of a node over the real samples, and their count."""
        x = dense(value)
        x = tf.reshape(x if node.axis else tf.repeat(x, self.records, axis=0), [-1])
        if (mask := self.counted.get(node.name, self.mask)) is None:
            return tf.reduce_sum(x), tf.cast(self.rows(node.axis or RECORD), x.dtype)
        mask = tf.cast(mask, x.dtype)
        total = tf.reduce_sum(x * mask)
        if node.name in self.uncounted:
            total += tf.cast(self.uncounted[node.name], x.dtype)
        return total, tf.reduce_sum(mask)


@dataclass(frozen=True)
class Site:
    """The first argument of a lowering: the node, its input nodes, and the minibatch."""

    node: Node
    inputs: tuple[Node, ...]
    frame: Frame

    @property
    def dtype(self) -> tf.DType:
        return self.frame.numerics.dtype

    @property
    def axis(self) -> Axis:
        return self.frame.axes[self.node.axis]

    def axis_of(self, index: int) -> Axis:
        return self.frame.axes[self.inputs[index].axis]

    def constant(self, value: Any) -> tf.Tensor:
        return tf.constant(value, self.dtype)

    def require(self, condition: tf.Tensor, *message: str | tf.Tensor) -> Any:
        """A block of ops that fail with a message for the user unless all of the condition holds.

        The message's parts are text and int32 scalars.
        """
        holds = tf.reduce_all(condition)
        if self.frame.compiled:
            self.frame.required.append(holds)
            return nullcontext()
        parts = [f"<<{self.node.owner}:", *message, ">>"]
        return tf.control_dependencies([tf.debugging.Assert(holds, parts)])

    def aligned(self, index: int, value: Value) -> Value:
        """A value per record, repeated for each step if this node is a sequence."""
        spread = self.inputs[index].axis == RECORD and self.node.is_sequence
        return take(value, self.axis.record) if spread and not self.frame.stepping else value

    def filled(self, x: tf.Tensor) -> tf.Tensor:
        """With as many rows as this node, for ops that do not broadcast a single row."""
        rows = self.frame.rows(self.node.axis)
        if x.shape[0] != 1 or rows is row_count(x):
            return x
        return tf.broadcast_to(x, [rows, *x.shape[1:]])


@dataclass(frozen=True)
class Lowering:
    body: Callable[..., Value]
    sparse: bool
    aligned: bool

    def __call__(self, site: Site, values: list[Value]) -> Value:
        if self.aligned:
            values = [site.aligned(index, value) for index, value in enumerate(values)]
        return self.body(site, *(values if self.sparse else map(dense, values)), **site.node.attrs)


LOWERINGS: dict[str, Lowering] = {}
_OWN: dict[str, Lowering] = {}
"""Those that are defined outside this package, which hide built-in ones."""
_PLUGINS: Registry[Lowering] = Registry("expctl.lowerings", {})


def lowering(
    *names: str, sparse: bool = False, aligned: bool = True
) -> Callable[[Callable[..., Value]], Lowering]:
    """Define how ops (default: the one of the function's name) are computed.

    The function gets a `Site`, the inputs' values with their leading axis of rows, and the
    attributes. With `sparse` it may be given `Sparse` values. Without `aligned`, it gets values per
    record as they are, even if the node is a sequence.
    """

    def register(body: Callable[..., Value]) -> Lowering:
        defined = Lowering(body, sparse, aligned)
        for name in names or (body.__name__,):
            (LOWERINGS if body.__module__.startswith("expctl.") else _OWN)[name] = defined
        return defined

    return register


def find_lowering(op: str) -> Lowering:
    if found := _PLUGINS.get(op) or _OWN.get(op) or LOWERINGS.get(op):
        return found
    raise ExpctlError(f"the op {op} has no lowering in the entry point group expctl.lowerings")
