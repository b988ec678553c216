"""What the translation of one op has to work with, and the table of translations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from expctl.backends.onnx.writer import Writer
from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Op
from expctl.graph.node import Node


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    """The shape of one sample."""
    lead: int
    """How many axes come before the sample's: none, [batch], or [batch, time]."""

    @property
    def axes(self) -> list[int]:
        return list(range(self.lead, self.lead + len(self.shape)))


@dataclass(frozen=True)
class Timeline:
    """A sequence axis. Steps after a sequence's end may hold anything, and must not be used."""

    steps: str
    """The padded length, as [1]."""
    lengths: Tensor
    position: Tensor
    real: Tensor
    """Whether each step is within its sequence."""

    @classmethod
    def of(cls, write: Writer, lengths: str, steps: str) -> "Timeline":
        column = write("Unsqueeze", lengths, [1])
        numbers = write("Range", 0, write("Squeeze", steps), 1)
        position = write("Expand", numbers, write("Shape", column))
        real = write("Less", position, column)
        return cls(steps, Tensor(lengths, (), 1), Tensor(position, (), 2), Tensor(real, (), 2))


@dataclass(frozen=True)
class Site:
    write: Writer
    node: Node
    inputs: Sequence[Node]
    batch: str
    """The number of records, as [1]."""
    timelines: dict[str | None, Timeline]
    step: Timeline | None = None
    """The timeline in a loop, where a sequence is a single step and so has no time axis."""

    @property
    def lead(self) -> int:
        return 0 if self.node.axis is None else 1 if self.node.axis == RECORD or self.step else 2

    @property
    def timeline(self) -> Timeline:
        return self.step or self.timelines[self.node.axis]

    def timeline_of(self, index: int) -> Timeline:
        return self.timelines[self.inputs[index].axis]

    def aligned(self, x: Tensor, rank: int | None = None, lead: int | None = None) -> str:
        """x with axes of size 1, to broadcast with values of this node, or of a rank and lead."""
        rank = len(self.node.known_shape) if rank is None else rank
        missing = (self.lead if lead is None else lead) + rank - x.lead - len(x.shape)
        if not x.lead or not missing:
            return x.name
        return self.write("Unsqueeze", x.name, list(range(x.lead, x.lead + missing)))

    def filled(self, x: Tensor) -> str:
        """x repeated over this node's batch and time."""
        if x.lead == self.lead:
            return x.name
        free = [self.batch, self.timeline.steps] if self.lead == 2 else [self.batch]
        sizes = self.write("Concat", *free, list(x.shape), axis=0)
        return self.write("Expand", self.aligned(x, len(x.shape)), sizes)

    def shaped(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == shape:
            return x
        return Tensor(self.write("Reshape", x.name, [*[0] * x.lead, *shape]), shape, x.lead)

    def reduced(self, op: str, x: str, axes: Sequence[int], keep: bool = False) -> str:
        return self.write(op, x, list(axes), keepdims=int(keep)) if axes else x

    def masked(self, x: Tensor, timeline: Timeline, fill: float = 0.0) -> str:
        """A sequence with one number in all of its padding."""
        return self.write("Where", self.aligned(timeline.real, len(x.shape), 2), x.name, fill)


Translation = TypeVar("Translation", bound=Callable[..., str])
TRANSLATIONS: dict[str, Callable[..., str]] = {}


def translates(*ops: Op | str) -> Callable[[Translation], Translation]:
    """Register a function of the `Site`, the inputs' tensors and the attributes.

    It stands for the ops that are listed, or else for the one of its name.
    """

    def register(translation: Translation) -> Translation:
        names = [op.name if isinstance(op, Op) else op for op in ops] or [translation.__name__]
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


def has_translation(op: Op) -> bool:
    """A package's op that hides a built-in one does not get that one's translation."""
    return op.is_built_in and op.name in TRANSLATIONS


def translate(site: Site, inputs: Sequence[Tensor]) -> Tensor:
    node = site.node
    site.write.owner = node.owner
    translation = TRANSLATIONS[node.definition.name]
    return Tensor(translation(site, *inputs, **node.attrs), node.known_shape, site.lead)
