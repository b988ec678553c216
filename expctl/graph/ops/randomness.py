"""Random draws, and the augmentations of images. All are keyed as dropout is."""

from pydantic import NonNegativeInt

from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Misuse, Operand, op
from expctl.graph.ops.images import Pair
from expctl.graph.ops.leaves import Dims
from expctl.graph.symbols import Scope, Symbol


@op(internal=True, random=True, differentiable=False, axis=lambda _inputs, _attrs: RECORD)
def draw(shape: Dims, normal: bool = False) -> Shape:
    """Uniform or normal numbers for each record."""
    return shape


@op(internal=True, random=True, differentiable=False, axis_input="x", guess=lambda x: x[0])
def draw_along(x: Operand, shape: Dims | None = None, normal: bool = False) -> Shape:
    """Uniform or normal numbers for each sample of x, by default of its shape."""
    return x.shape if shape is None else shape


def _picture(x: Operand) -> Shape:
    if len(x.shape) not in (2, 3):
        raise Misuse(f"{x}, not [height, width, channels] or [height, width]")
    return x.shape


@op(random=True, training_only=True)
def random_crop(x: Operand, pad: NonNegativeInt) -> Shape:
    """In training, the image moved by up to `pad` pixels each way, with zeros where it was."""
    return _picture(x)


@op(random=True, training_only=True)
def random_flip(_net: Scope, x: Symbol) -> Symbol:
    """In training, the image mirrored left to right for half of the samples."""
    _picture(x.operand)
    return (x.apply(draw_along.name, ()) < 0.5).apply("where", x.along(1, None, None, -1), x)


@op(random=True, training_only=True)
def cutout(net: Scope, x: Symbol, size: Pair) -> Symbol:
    """In training, the image with a square of zeros around a random pixel, cut at the edges."""
    shape, shares = _picture(x.operand), x.apply(draw_along.name, (2,))

    def covered(axis: int) -> Symbol:
        centre = (shares[axis : axis + 1] * shape[axis]).apply("floor")
        offset = net.symbol([*range(shape[axis])]) - (centre - size[axis] // 2)
        inside = (offset >= 0) * (offset < size[axis])
        return inside.apply("reshape", (-1, *[1] * (len(shape) - axis - 1)))

    return x * (1 - covered(0) * covered(1))
