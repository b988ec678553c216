"""What the lowering of one minibatch shares, and the table of lowerings."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from expctl.backends.tf.layouts.base import Layout
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Key, Seeds, step_seeds
from expctl.backends.tf.values import Value, dense, row_count
from expctl.core.errors import ExpctlError
from expctl.core.plugins import Registry
from expctl.graph.decomposition import draw_name
from expctl.graph.functions import RECORD, Op
from expctl.graph.node import Node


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
    """The slot of each record: the place where its sequence's state waits for the next window."""
    carried: Mapping[str, tf.Tensor]
    """For each delay, the last steps of its input in each slot: [slots, steps, ...]."""


@dataclass
class Frame:
    """One minibatch while it is lowered: its layouts, its mode, and what its ops collect."""

    numerics: Numerics
    records: tf.Tensor | int
    layouts: dict[str | None, Layout] = field(default_factory=dict)
    """The layout of each sequence axis."""
    mask: tf.Tensor | None = None
    """The mask of a step of fixed size: 1 for real records, 0 for the copies that fill it up."""
    differentiated: bool = False
    """Whether gradients will be asked for, so that loops must keep their steps."""
    training: Training | None = None
    scoring_seeds: Seeds | None = None
    """What keys the random ops outside a training step."""
    windows: Windows | None = None
    stepping: bool = False
    """Whether this is a loop's step, where a value of the data has a row per running sequence."""
    stepping_seeds: tf.Tensor | None = None
    """Within a loop that has a random op, the `row_seeds` of the step."""
    statistics: dict[str, tf.Tensor] = field(default_factory=dict)
    """The moments that each batch norm collects."""
    carried: dict[str, tf.Tensor] = field(default_factory=dict)
    """What each delay keeps for the next window."""
    required: list[tf.Tensor] = field(default_factory=list)
    """The conditions of `Site.require` in a compiled step, which cannot fail."""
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
        return self.records if axis == RECORD or self.stepping else self.layouts[axis].row_count

    def mask_of(self, axis: str | None) -> tf.Tensor | None:
        """If a value on this axis has rows that are padding: 0 for those, and 1 for the others."""
        if self.mask is None or axis in (None, RECORD):
            return self.mask
        return tf.cast(self.layouts[axis].real, self.mask.dtype)

    def holds(self) -> tf.Tensor | None:
        """Whether a compiled minibatch's results count. If not, it must run again without XLA.

        They do not if it failed a requirement, or if an axis had no real row for padding to copy.
        """
        filled = [each.real[0] for each in self.layouts.values() if each.real is not None]
        return tf.reduce_all([*self.required, *filled]) if self.required or filled else None

    def positions(self, axis: str | None) -> tf.Tensor:
        """Each row's step in its whole sequence, of which the minibatch may hold a window."""
        layout = self.layouts[axis]
        return layout.position + (layout.spread(self.windows.begins) if self.windows else 0)

    def row_seeds(self, axis: str | None) -> tf.Tensor:
        """32 random bits for each row of a node on this axis."""
        training = self.training
        seeds = Seeds(training.record_keys, training.update_key) if training else self.scoring_seeds
        assert seeds is not None
        if axis in (None, RECORD):
            return seeds.records if axis else seeds.shared[None]
        if self.stepping:
            return self.stepping_seeds
        # A GPU gathers no unsigned numbers.
        spread = self.layouts[axis].spread(tf.bitcast(seeds.records, tf.int32))
        return step_seeds(tf.bitcast(spread, tf.uint32), self.positions(axis))

    def total(self, node: Node, value: Value) -> tuple[tf.Tensor, tf.Tensor]:
        """The sum of a node over the real samples, and their count."""
        x = dense(value)
        x = tf.reshape(x if node.axis else tf.repeat(x, self.records, axis=0), [-1])
        if (mask := self.counted.get(node.name, self.mask_of(node.axis))) is None:
            return tf.reduce_sum(x), tf.cast(self.rows(node.axis or RECORD), x.dtype)
        mask = tf.cast(mask, x.dtype)
        total = tf.reduce_sum(tf.where(mask > 0, x, 0) if self.compiled else x * mask)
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
    def layout(self) -> Layout:
        """The layout of this node's sequence axis."""
        return self.frame.layouts[self.node.axis]

    def layout_of(self, index: int) -> Layout:
        """The layout of an input's sequence axis."""
        return self.frame.layouts[self.inputs[index].axis]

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
        return self.layout.spread(value) if spread and not self.frame.stepping else value

    def filled(self, x: tf.Tensor) -> tf.Tensor:
        """x with as many rows as this node, for ops that do not broadcast a single row."""
        rows = self.frame.rows(self.node.axis)
        if x.shape[0] != 1 or rows is row_count(x):
            return x
        return tf.broadcast_to(x, [rows, *x.shape[1:]])


@dataclass(frozen=True)
class Lowering:
    """How TensorFlow computes an op."""

    body: Callable[..., Value]
    sparse: bool
    aligned: bool

    def __call__(self, site: Site, values: list[Value]) -> Value:
        if self.aligned:
            values = [site.aligned(index, value) for index, value in enumerate(values)]
        node, frame, keywords = site.node, site.frame, dict(site.node.attrs)
        if node.definition.random:
            key = Key(frame.row_seeds(node.axis), draw_name(node), site.dtype)
            keywords |= {"key": key, "training": frame.training is not None}
        return self.body(site, *(values if self.sparse else map(dense, values)), **keywords)


LOWERINGS: dict[str, Lowering] = {}
_OWN: dict[str, Lowering] = {}
"""The lowerings that are defined outside this package, which hide built-in ones."""
_PLUGINS: Registry[Lowering] = Registry("expctl.lowerings", {})


def lowering(
    *ops: Op | str, sparse: bool = False, aligned: bool = True
) -> Callable[[Callable[..., Value]], Lowering]:
    """Define how ops (default: the one of the function's name) are computed.

    The function gets a `Site`, the inputs' values with their leading axis of rows, and the
    attributes; for a random op also `key`, a `Key`, and `training`, a bool. With `sparse` it may be
    given `Sparse` values. Without `aligned`, it gets values per record as they are, even if the
    node is a sequence.
    """

    def register(body: Callable[..., Value]) -> Lowering:
        defined = Lowering(body, sparse, aligned)
        for op in ops or (body.__name__,):
            name = op.name if isinstance(op, Op) else op
            (LOWERINGS if body.__module__.startswith("expctl.") else _OWN)[name] = defined
        return defined

    return register


def is_built_in(op: Op) -> bool:
    """Whether the op is computed by this package, and not by a plugin's lowering."""
    return op.name in LOWERINGS and _lowering_of(op) is LOWERINGS[op.name]


def has_lowering(op: Op) -> bool:
    return _lowering_of(op) is not None


def find_lowering(op: Op) -> Lowering:
    if found := _lowering_of(op):
        return found
    raise ExpctlError(f"the op {op.name} has no lowering in the entry point group expctl.lowerings")


def _lowering_of(op: Op) -> Lowering | None:
    """A package's op that hides a built-in one does not get that one's lowering."""
    built_in = LOWERINGS.get(op.name) if op.is_built_in else None
    return _PLUGINS.get(op.name) or _OWN.get(op.name) or built_in
