"""Where CNTK puts the windows of a convolution or pooling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from expctl.cntk.model.assembly import Assembly, Unsupported, Value
from expctl.cntk.model.ops.registry import Call


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    centred: bool = False
    """CNTK's automatic padding: the windows' centres are spread evenly over the axis."""
    lower: int = 0
    upper: int = 0
    round_up: bool = False

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def is_idle(self) -> bool:
        return (self.size, self.stride, self.lower, self.upper) == (1, 1, 0, 0)

    def count(self, length: int) -> int:
        room = length - 1 if self.centred else length + self.lower + self.upper - self.span
        if room < 0:
            raise Unsupported(f"a window of {self.span} does not fit in {length}")
        return (room + self.round_up * (self.stride - 1)) // self.stride + 1

    def margins(self, length: int) -> tuple[int, int]:
        """How far the windows reach beyond each end; negative where they stop short of it."""
        travel = (self.count(length) - 1) * self.stride
        before = self.lower
        if self.centred:
            before = (self.span - 1) // 2 - int((length - 1 - travel) / 2)
        return before, travel + self.span - length - before


def windows(call: Call, sizes: Sequence[int]) -> list[Window]:
    """One per axis of the operand, from attributes that may list only the last axes."""

    def by_axis(values: Sequence[Any], default: Any) -> list[Any]:
        return ([default] * len(sizes) + list(values))[-len(sizes) :]

    columns = [
        by_axis(call["strides"], 1),
        by_axis(call.get("dilation", ()), 1),
        by_axis(call["autoPadding"][::-1], False),
        by_axis(call["lowerPad"], 0),
        by_axis(call["upperPad"], 0),
    ]
    if min(*sizes, *columns[0], *columns[1]) < 1:
        raise ValueError(sizes)
    found = [Window(*row) for row in zip(sizes, *columns, strict=True)]
    return [replace(window, round_up=bool(call.get("ceilOutDim"))) for window in found]


def framed(net: Assembly, image: Value, both: Sequence[Window]) -> tuple[Value, list[list[int]]]:
    """A [height, width, channels] image without the start that no window sees, and its padding."""
    padding = []
    for axis, window in enumerate(both):
        length = image.shape[axis]
        before, after = window.margins(length)
        if before < 0 or after <= -window.stride:
            image = net.slice(image, axis, max(-before, 0), length + min(after, 0))
        padding.append([max(before, 0), max(after, 0)])
    return image, padding
