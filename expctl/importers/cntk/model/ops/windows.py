"""The windows of a function's attributes, and the padding that they need."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from expctl.importers.cntk.geometry import Slide
from expctl.importers.cntk.model.assembly import Assembly, Unsupported, Value
from expctl.importers.cntk.model.ops.registry import Call


def windows(call: Call, sizes: Sequence[int]) -> list[Slide]:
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
    found = [Slide(*row) for row in zip(sizes, *columns, strict=True)]
    return [replace(window, round_up=bool(call.get("ceilOutDim"))) for window in found]


def framed(net: Assembly, image: Value, both: Sequence[Slide]) -> tuple[Value, list[list[int]]]:
    """A [height, width, channels] image without the start that no window sees, and its padding."""
    padding = []
    for axis, window in enumerate(both):
        length = image.shape[axis]
        if window.room(length) < 0:
            raise Unsupported(f"a window of {window.span} does not fit in {length}")
        before, after = window.margins(length)
        if before < 0 or after <= -window.stride:
            image = net.slice(image, axis, max(-before, 0), length + min(after, 0))
        padding.append([max(before, 0), max(after, 0)])
    return image, padding
