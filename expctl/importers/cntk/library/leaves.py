"""Inputs, parameters and constants."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from expctl.importers.cntk.library.values import (
    LIBRARY,
    Axis,
    Builtin,
    Function,
    Lazy,
    array_of,
    define,
    elements,
    ready,
)
from expctl.importers.cntk.network.parameters import INITIALIZERS, Input, Parameter
from expctl.importers.cntk.network.tensors import constant, parameter, stream
from expctl.importers.cntk.network.terms import NONE, ONE, ZERO, Const, Node, Unsupported

READ_FILE: ContextVar[Callable[[str], str]] = ContextVar("READ_FILE")
"""Gives the text of a file that a description names."""

LIBRARY.update({"None": NONE, "BS.Constants.None": NONE, "Inferred": ZERO})
for _name, _value in {"Zero": ZERO, "One": ONE, "False": ZERO, "True": ONE}.items():
    LIBRARY[f"BS.Constants.{_name}"] = _value


@define("Input", "SparseInput")
def input_(dims: Const, *, dynamicAxis: Any = None, sparse: bool = False) -> Node:
    """Whether it is sparse is the reader's business."""
    if min(dims.sizes(), default=0) < 1:
        raise Unsupported(f"{dims} is not the shape of an input")
    axis = dynamicAxis if isinstance(dynamicAxis, Axis) else None
    return stream(of=Input(tuple(dims.items()), axis))


@define("ImageInput", "SparseImageInput")
def image_input(width: Const, height: Const, channels: Const, *, imageLayout: str = "CHW") -> Node:
    planar = is_planar(imageLayout)
    return input_(Const((width, height, channels) if planar else (channels, width, height)))


def is_planar(layout: str) -> bool:
    if layout.lower() not in ("chw", "cudnn", "hwc", "legacy"):
        raise Unsupported(f"there is no imageLayout {layout!r}")
    return layout.lower() in ("chw", "cudnn")


@define("DynamicAxis")
def dynamic_axis() -> Axis:
    return Axis()


@define("ParameterTensor")
def tensor(
    dims: Const,
    *,
    learningRateMultiplier: Const = ONE,
    init: str = "",
    initValueScale: Const = ONE,
    value: Const = ZERO,
    initValue: Const | None = None,
    initFilterRank: int = 0,
    initOutputRank: int = 1,
    initFromFilePath: str = "",
    initFromLiteral: str = "",
    randomSeed: int = -1,
) -> Node:
    if not dims.sizes():
        raise Unsupported("a parameter needs a shape")
    own = Parameter(tuple(dims.items()), scale=initValueScale, multiplier=learningRateMultiplier)
    initValue = initValue if initValue and initValue.value != "" else None
    fixed = {"zero": ZERO, "fixedvalue": value, "fromvalue": initValue, "": initValue}
    if init.lower() in ("", "fromfile", "fromliteral") and (initFromFilePath or initFromLiteral):
        _fill(own, READ_FILE.get()(initFromFilePath) if initFromFilePath else initFromLiteral)
    elif fixed.get(init.lower()):
        own.value, own.stem = fixed[init.lower()], "b"
    elif (init.lower() or "uniform") in INITIALIZERS:
        own.init = INITIALIZERS[init.lower() or "uniform"]
        own.seed = randomSeed if randomSeed >= 0 else None
        own.filter_rank, own.output_rank = initFilterRank, initOutputRank
    else:
        raise Unsupported(f"init={init!r} cannot be converted")
    for number in (own.scale, own.multiplier, own.value or ZERO):
        number.number()  # Refuses anything else.
    if own.value and own.multiplier.value == 0 and set(own.declared) == {1}:
        return constant(value=own.value)
    return parameter(of=own)


def _fill(own: Parameter, text: str) -> None:
    """Set a parameter's first value from a matrix with one row per line."""
    try:
        with warnings.catch_warnings(action="error"):
            matrix = np.loadtxt(io.StringIO(text), ndmin=2)
    except (ValueError, UserWarning):
        raise Unsupported("its first value is not a matrix of numbers, one row per line") from None
    if 0 in own.declared:
        own.dims = tuple(map(Const, matrix.shape))
    if math.prod(own.declared) != matrix.size:
        raise Unsupported(
            f"its first value has {matrix.size} numbers, not {math.prod(own.declared)}"
        )
    own.array = matrix.ravel(order="F")


class ByDims(Function):
    """A function of a shape, called with each size as an argument of its own."""

    def __init__(self, name: str) -> None:
        self.inner: Builtin = LIBRARY[name]
        self.name = name.removesuffix("Tensor")

    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any:
        dims = array_of([size for argument in arguments for size in elements(argument.get())])
        return self.inner.call([ready(dims)], named)


LIBRARY["Parameter"] = LIBRARY["LearnableParameter"] = ByDims("ParameterTensor")


@define("ConstantTensor")
def constant_tensor(value: Const, dims: Const) -> Node:
    return tensor(dims, initValue=value, learningRateMultiplier=ZERO)


@define("Constant")
def constant_matrix(value: Const, *, rows: Const = ONE, cols: Const = ONE) -> Node:
    return constant_tensor(value, Const((rows, cols)))


@define("ConstantFromString")
def constant_from_string(literal: str) -> Node:
    return tensor(ZERO, initFromLiteral=literal, learningRateMultiplier=ZERO)


@define("BS.Constants.OnesTensor")
def ones(dims: Const) -> Node:
    return constant_tensor(ONE, dims)


@define("BS.Parameters.WeightParam")
def weight(outputDim: Const, inputDim: Const) -> Node:
    return tensor(Const((outputDim, inputDim)), randomSeed=1)


@define("BS.Parameters.DiagWeightParam")
def diagonal(dim: Const) -> Node:
    return tensor(dim, randomSeed=1)


@define("BS.Parameters.BiasParam", "BS.Parameters.ScalarParam")
def bias(dim: Const = ONE) -> Node:
    return tensor(dim, initValue=ZERO)
