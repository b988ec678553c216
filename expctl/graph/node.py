"""One node of a graph: a primitive op, its inputs by name, and its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

from expctl.core.streams import Shape
from expctl.graph.initializers import Initializer

RECORD = "*"
"""The axis of a node that has one value per record: per sample, or per whole sequence."""

Direction = Literal["lower", "higher"]
"""Which values of a score are the better ones."""

DELAYS = ("past_value", "future_value")
PRECOMPUTED = ("mean", "inv_std")
STORED = ("parameter", "buffer", *PRECOMPUTED)
"""The ops whose values a model file holds."""


@dataclass(frozen=True)
class Node:
    name: str
    """As the user gave it; `h.W` for what node h owns; `h~3` for a part of h's expression."""
    op: str
    inputs: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    """The expression that the user wrote for it, if any. For display only."""
    initial: Initializer | None = None
    """How a stored node gets its first value. Not saved in a model."""
    shape: Shape | None = None
    """Of one sample, as `Graph.of` infers it. None while it depends on unread data."""
    axis: str | None = None
    """Inferred too: None if the value is the same for all data, RECORD, or a sequence axis."""
    direction: Direction | None = None
    """As `network.maximize` or `network.minimize` declares it."""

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
