"""One node of a graph: an op, its inputs by name, and its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Op, Operand, find_op
from expctl.graph.initializers import Initializer
from expctl.metrics.base import Direction


@dataclass(frozen=True)
class Node:
    name: str
    """The user's name for it; `h.W` for what node h owns; `h~3` for a part of h's expression."""
    op: str
    """The op's name, for files and messages. Code asks its `definition`."""
    inputs: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    """The expression that the user wrote for it, if any. For display only."""
    initial: Initializer | None = None
    """How a stored node gets its first value. Not saved in a model."""
    shape: Shape | None = None
    """The shape of one sample, as `Graph.of` infers it. None while it depends on unread data."""
    axis: str | None = None
    """The inferred axis: None if the value is the same for all data, RECORD, or a sequence's."""
    direction: Direction | None = None
    """The direction that `network.maximize` or `network.minimize` declares."""

    @property
    def definition(self) -> Op:
        return find_op(self.op)

    def is_a(self, *ops: Op) -> bool:
        """Whether the node's op is one of these definitions, for code that matches a pattern."""
        return self.definition in ops

    @property
    def is_input(self) -> bool:
        return self.definition.source == "stream"

    @property
    def is_constant(self) -> bool:
        return self.definition.source == "constant"

    @property
    def is_parameter(self) -> bool:
        return self.definition.source == "parameter"

    @property
    def is_frozen(self) -> bool:
        """Whether the node is a parameter that training leaves alone."""
        return self.is_parameter and not self.attrs.get("learning_rate_multiplier", 1)

    @property
    def is_buffer(self) -> bool:
        return self.definition.source == "buffer"

    @property
    def is_precomputed(self) -> bool:
        """Whether the node is a statistic of the training data, measured before training."""
        return self.definition.source == "statistic"

    @property
    def is_stored(self) -> bool:
        """Whether a model's file holds the node's value."""
        return self.definition.stored

    @property
    def is_delay(self) -> bool:
        return self.definition.delay is not None

    @property
    def label(self) -> str:
        """What messages call the node."""
        return self.name if self.is_named else self.source or self.op

    @property
    def operand(self) -> Operand:
        """What the rules of an op that reads the node know of it."""
        return Operand(self.label, self.shape or (), self.axis, self.name, self.definition.source)

    @property
    def owner(self) -> str:
        """The named node of whose expression this is a part, or its own name."""
        return self.name.partition("~")[0]

    @property
    def is_named(self) -> bool:
        return "~" not in self.name

    @property
    def is_sequence(self) -> bool:
        return self.axis not in (None, RECORD)

    @property
    def known_shape(self) -> Shape:
        """The shape, for code that runs once the data has been read."""
        assert self.shape is not None, self.name
        return self.shape

    @property
    def size(self) -> int:
        return prod(self.known_shape)
