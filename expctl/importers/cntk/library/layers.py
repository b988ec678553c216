"""The layers library. A layer makes its parameters once and shares them among its uses."""

from collections.abc import Callable
from typing import Any

from expctl.importers.cntk.library import images
from expctl.importers.cntk.library.core import each
from expctl.importers.cntk.library.leaves import tensor
from expctl.importers.cntk.library.values import (
    LIBRARY,
    Builtin,
    Function,
    Record,
    as_macro,
    define,
    ready,
)
from expctl.importers.cntk.network import layers, operations
from expctl.importers.cntk.network.terms import NONE, ONE, ZERO, Const, Node, Unsupported
from expctl.importers.cntk.network.windows import Window

GLOROT = "glorotUniform"
NO_PAD = Const(False)
SMALL = Const(0.001)
TIME_CONSTANT = Const(5000)
STEEPNESS = Const(4)


def layer(make: Callable[[Node], Node], activation: Function | None = None) -> Builtin:
    def apply(x: Node) -> Any:
        return activation.of(make(x)) if activation else make(x)

    return Builtin(apply)


def _bias(wanted: bool, value: Const, *dims: Const) -> list[Node]:
    return [tensor(Const(dims), initValue=value)] if wanted else []


@define("DenseLayer", "LinearLayer")
def dense(
    outDim: Const,
    *,
    bias: bool = True,
    activation: Function | None = None,
    init: str = GLOROT,
    initValueScale: Const = ONE,
    inputRank: int | None = None,
    mapRank: int | None = None,
    initBias: Const = ZERO,
) -> Builtin:
    if inputRank not in (None, 1) or mapRank:
        raise Unsupported("only inputRank=1 and mapRank=0 can be converted")
    outputs = outDim.items()
    w = tensor(Const((*outputs, ZERO)), init=init, initValueScale=initValueScale)
    b = _bias(bias, initBias, *outputs)
    shape = {"output_rank": len(outputs), "map_rank": 0 if inputRank is None else -1}
    return layer(lambda x: layers.dense(w, x, *b, **shape), activation)


@define("EmbeddingLayer")
def embedding(
    outDim: Const,
    *,
    init: str = GLOROT,
    initValueScale: Const = ONE,
    embeddingPath: str = "",
    transpose: bool = False,
) -> Builtin:
    dims = Const((ZERO, outDim) if transpose and embeddingPath else (outDim, ZERO))
    if embeddingPath:
        table = tensor(dims, initFromFilePath=embeddingPath, learningRateMultiplier=ZERO)
        product = operations.transpose_times if transpose else operations.times
        return layer(lambda x: product(table, x))
    if transpose:
        raise Unsupported("transpose=true can be converted only with an embeddingPath")
    table = tensor(dims, init=init, initValueScale=initValueScale)
    return layer(lambda x: layers.embedding(table, x))


@define("ConvolutionalLayer")
def convolutional(
    filters: Const,
    filterShape: Const,
    *,
    bias: bool = True,
    activation: Function | None = None,
    init: str = GLOROT,
    initValueScale: Const = ONE,
    initBias: Const = ZERO,
    stride: Const = ONE,
    pad: Const = NO_PAD,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    dilation: Const = ONE,
) -> Builtin:
    if len(filterShape.sizes()) != 2:
        raise Unsupported(f"only filters of width:height can be converted, not {filterShape}")
    dims = Const((*filterShape.items(), ZERO, filters))
    w = tensor(dims, init=init, initValueScale=initValueScale, initFilterRank=2, initOutputRank=-1)
    b = _bias(bias, initBias, ONE, ONE, filters)
    window = Window(filterShape, stride, pad, lowerPad, upperPad, dilation)
    given = {"window": window, "filters": filters, "layer": True}
    return layer(lambda x: layers.convolution(w, x, *b, **given), activation)


@define("ConvolutionTransposeLayer")
def convolution_transpose(
    filters: Const,
    filterShape: Const,
    numInputChannels: Const,
    *,
    bias: bool = True,
    activation: Function | None = None,
    init: str = GLOROT,
    initValueScale: Const = SMALL,
    initBias: Const = ZERO,
    stride: Const = ONE,
    pad: Const = NO_PAD,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    outputShape: Const = NONE,
) -> Builtin:
    dims = Const((*filterShape.items(), filters, numInputChannels))
    w = tensor(dims, init=init, initValueScale=initValueScale)
    b = _bias(bias, initBias, ONE, ONE, filters)
    window = Window(filterShape, stride, pad, lowerPad, upperPad)
    given = {"window": window, "filters": filters, "output": outputShape.sizes(), "layer": True}
    return layer(lambda x: layers.convolution_transpose(w, x, *b, **given), activation)


def _pooling(name: str, kind: str) -> None:
    @define(name)
    def body(
        filterShape: Const,
        *,
        stride: Const = ONE,
        pad: Const = NO_PAD,
        lowerPad: Const = ZERO,
        upperPad: Const = ZERO,
        ceilOutDim: bool = False,
        includePad: bool = False,
    ) -> Builtin:
        margins = {"autoPadding": pad, "lowerPad": lowerPad, "upperPad": upperPad}
        given: dict[str, Any] = {"stride": stride, "ceilOutDim": ceilOutDim, **margins}
        return layer(lambda x: images.pooling(x, kind, filterShape, includePad=includePad, **given))


_pooling("MaxPoolingLayer", "max")
_pooling("AveragePoolingLayer", "average")


@define("MaxUnpoolingLayer")
def unpooling(filterShape: Const, *, stride: Const = ONE, pad: Const = NO_PAD) -> Builtin:
    def apply(x: Node, original: Node) -> Node:
        return images.unpooling(x, original, filterShape, stride=stride, autoPadding=pad)

    return Builtin(apply)


@define("BatchNormalizationLayer")
def batch_normalization(
    *,
    spatialRank: int = 0,
    initialScale: Const = ONE,
    normalizationTimeConstant: Const = TIME_CONSTANT,
    blendTimeConstant: Const = ZERO,
    epsilon: Const = images.EPSILON,
) -> Builtin:
    scale, bias = tensor(ZERO, initValue=initialScale), tensor(ZERO, initValue=ZERO)
    given: dict[str, Any] = {
        "spatial": spatialRank > 0,
        "normalizationTimeConstant": normalizationTimeConstant,
        "blendTimeConstant": blendTimeConstant,
        "epsilon": epsilon,
    }
    return layer(lambda x: images.batch_normalization(x, scale, bias, **given))


@define("LayerNormalizationLayer")
def layer_normalization(*, initScale: Const = ONE, initBias: Const = ZERO) -> Builtin:
    """CNTK's layer norm. Unlike ours, it has one gain and one bias for the whole sample."""
    gain, bias = tensor(ONE, initValue=initScale), tensor(ONE, initValue=initBias)

    def build(x: Node) -> Node:
        centred = each("-", x, operations.reduction(x, function="reduce_mean", axis=0))
        variance = operations.reduction(each("square", centred), function="reduce_mean", axis=0)
        return each("+", each("*", each("/", centred, each("sqrt", variance)), gain), bias)

    return layer(lambda x: as_macro("LayerNormalization", build, x=x))


def stabilizer(steepness: Const) -> Callable[[Node], Node]:
    """A trained positive factor, which starts at 1 for a steepness of 4."""
    raw, sharp = tensor(ONE, initValue=Const(0.99537863)), steepness.number()

    def build(x: Node) -> Node:
        return each("*", each("/", each("softplus", each("*", sharp, raw)), sharp), x)

    return lambda x: as_macro("Stabilize", build, x=x)


@define("StabilizerLayer")
def stabilizer_layer(*, steepness: Const = STEEPNESS) -> Builtin:
    return layer(stabilizer(steepness))


@define("BS.Parameters.Stabilize")
def stabilize(x: Node, *, enabled: bool = True) -> Node:
    return stabilizer(STEEPNESS)(x) if enabled else x


@define("BFF")
def affine(x: Node, rows: Const, cols: Const) -> Record:
    b, w = tensor(rows, initValue=ZERO), tensor(Const((rows, cols)))
    return Record({"B": ready(b), "W": ready(w), "z": ready(each("+", operations.times(w, x), b))})


@define("SBFF")
def sigmoid_affine(x: Node, rows: Const, cols: Const) -> Record:
    return Record({"Eh": ready(each("sigmoid", affine(x, rows, cols).get("z")))})


@define("FeatureMVNLayer")
def mean_variance_layer() -> Any:
    return LIBRARY["MeanVarNorm"]


@define("LogPriorLayer")
def log_prior_layer() -> Any:
    return LIBRARY["LogPrior"]
