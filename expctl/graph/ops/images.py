"""Ops on [height, width, channels] images."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt, StrictBool

from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, op
from expctl.graph.symbols import Scope, Symbol, checked_size
from expctl.graph.traits import product_cost

_LONGEST_SIDE = 2**16


def _both(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


def _each_side(value: Any) -> Any:
    return value if isinstance(value, bool) else _both(value)


Pair = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_both)]
Sides = Annotated[tuple[NonNegativeInt, NonNegativeInt], BeforeValidator(_both)]
Padding = Annotated[StrictBool | tuple[Sides, Sides], BeforeValidator(_each_side)]


def margins(image: Shape, window: Shape, stride: Shape, pad: Padding) -> list[tuple[int, int]]:
    """[(top, bottom), (left, right)]. With `true`, an odd row or column goes at the end."""
    if not isinstance(pad, bool):
        return list(pad)
    spare = [
        max((n - 1) // step * step + size - n, 0) if pad else 0
        for n, size, step in zip(image, window, stride, strict=False)
    ]
    return [(total // 2, total - total // 2) for total in spare]


def dilated(kernel: Shape, dilation: Shape) -> Shape:
    """The height and width that a kernel covers."""
    return tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=False))


def _image(x: Operand) -> Shape:
    if len(x.shape) != 3:
        raise Misuse(f"{x}, not [height, width, channels]")
    return x.shape


def _kernel(kernel: Operand, layout: str) -> Shape:
    if len(kernel.shape) != 4:
        raise Misuse(f"{kernel}, not {layout}")
    if kernel.axis is not None:
        raise Misuse(f"the kernel {kernel.label} depends on the data")
    return kernel.shape


def _sliding(x: Operand, window: Shape, stride: Shape, pad: Padding) -> Shape:
    sides = margins(_image(x), window, stride, pad)
    counts = tuple((x.shape[i] + sum(sides[i]) - window[i]) // stride[i] + 1 for i in (0, 1))
    if min(counts) < 1:
        raise Misuse(f"{x}, smaller than the window {list(window)}")
    return counts


def _pooled(x: Operand, window: Shape, stride: Shape | None, pad: Padding) -> Shape:
    if not isinstance(pad, bool) and any(max(pad[i]) >= window[i] for i in (0, 1)):
        raise Misuse(f"the padding must be smaller than the window {list(window)}")
    return (*_sliding(x, window, stride or window, pad), x.shape[-1])


@op(slides=True, cost=product_cost)
def convolution(
    x: Operand,
    kernel: Operand,
    stride: Pair = (1, 1),
    pad: Padding = False,
    dilation: Pair = (1, 1),
    groups: PositiveInt = 1,
) -> Shape:
    """Slide a [height, width, in, out] kernel over an image; `in` is one group's channels."""
    *_, channels, filters = _kernel(kernel, "[height, width, in, out]")
    if _image(x)[-1] != channels * groups or filters % groups:
        raise Misuse(f"{x} but {kernel}" + (f", in {groups} groups" if groups > 1 else ""))
    return (*_sliding(x, dilated(kernel.shape, dilation), stride, pad), filters)


@op(slides=True, cost=product_cost)
def convolution_transpose(
    x: Operand,
    kernel: Operand,
    stride: Pair = (1, 1),
    pad: Padding = False,
) -> Shape:
    """The transpose of `convolution`, with a [height, width, out, in] kernel."""
    *window, filters, channels = _kernel(kernel, "[height, width, out, in]")
    if _image(x)[-1] != channels:
        raise Misuse(f"{x} but {kernel}")
    if pad is True:
        return (x.shape[0] * stride[0], x.shape[1] * stride[1], filters)
    sides = pad or ((0, 0), (0, 0))
    sizes = [(x.shape[i] - 1) * stride[i] + window[i] - sum(sides[i]) for i in (0, 1)]
    if min(sizes) < 1:
        raise Misuse(f"{x}, and the padding leaves nothing of the result")
    return (*sizes, filters)


@op(slides=True)
def max_pool(x: Operand, window: Pair, stride: Pair | None = None, pad: Padding = False) -> Shape:
    """The largest value in each window. The stride defaults to the window."""
    return _pooled(x, window, stride, pad)


@op(slides=True)
def avg_pool(x: Operand, window: Pair, stride: Pair | None = None, pad: Padding = False) -> Shape:
    """The mean of each window, padding not counted. The stride defaults to the window."""
    return _pooled(x, window, stride, pad)


@op(elements="averaged")
def resize(
    _net: Scope, x: Symbol, size: Pair, method: Literal["bilinear", "nearest"] = "bilinear"
) -> Symbol:
    """The image at another [height, width], by its pixels' centres and with no antialiasing."""
    shape = _image(x.operand)
    if max(checked_size((*size, shape[-1]))[:2]) > _LONGEST_SIDE:
        raise Misuse(f"a side can have at most {_LONGEST_SIDE:,} pixels")
    for axis in (1, 0):
        old, new = shape[axis], size[axis]
        doubled = (2 * np.arange(new) + 1) * old
        if old == new:
            continue
        if method == "nearest":
            x = x.apply("pick", (doubled // (2 * new)).tolist(), axis)
            continue
        places = np.clip((doubled - new) / (2 * new), 0, old - 1)
        before, after = (
            x.apply("pick", rounded(places).astype(int).tolist(), axis)
            for rounded in (np.floor, np.ceil)
        )
        x = before + (after - before) * (places % 1).reshape(-1, *[1] * (2 - axis)).tolist()
    return x


@op
def global_avg_pool(x: Operand) -> Shape:
    """The mean of each channel."""
    return _image(x)[-1:]


@op
def local_response_norm(
    x: Operand,
    radius: NonNegativeInt = 2,
    bias: PositiveFloat = 1,
    alpha: float = 1e-4,
    beta: float = 0.75,
) -> Shape:
    """x / (bias + alpha · s)^beta, where s is the mean of x² over 2 · radius + 1 channels."""
    return _image(x)
