"""Convolution, pooling and batch normalisation on given parameters."""

from expctl.importers.cntk.library.leaves import is_planar
from expctl.importers.cntk.library.values import define
from expctl.importers.cntk.network import layers
from expctl.importers.cntk.network.terms import NONE, ONE, ZERO, Const, Node, Unsupported
from expctl.importers.cntk.network.windows import Window

TRUE = Const(True)
EPSILON = Const(1e-5)


@define("Convolution")
def convolution(
    w: Node,
    x: Node,
    kernelDims: Const,
    *,
    mapDims: Const = ZERO,
    stride: Const = ONE,
    sharing: Const = TRUE,
    autoPadding: Const = TRUE,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    dilation: Const = ONE,
    imageLayout: str = "CHW",
) -> Node:
    if not all(sharing.sizes()):
        raise Unsupported("weights that are not shared across positions cannot be converted")
    window = Window(kernelDims, stride, autoPadding, lowerPad, upperPad, dilation)
    window.planar = is_planar(imageLayout)
    filters = mapDims.items()[-1] if mapDims.sizes() else ZERO
    return layers.convolution(w, x, window=window, filters=filters, layer=False)


@define("ConvolutionTranspose")
def convolution_transpose(
    w: Node,
    x: Node,
    kernelDims: Const,
    *,
    mapDims: Const = ZERO,
    stride: Const = ONE,
    autoPadding: Const = TRUE,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    outputShape: Const = NONE,
) -> Node:
    """`mapDims` repeats the number of x's channels."""
    if len(kernelDims.sizes()) != 3:
        raise Unsupported(f"its kernel must be width:height:channels, not {kernelDims}")
    window = Window(kernelDims, stride, autoPadding, lowerPad, upperPad)
    filters, output = kernelDims.items()[2], outputShape.sizes()
    return layers.convolution_transpose(
        w, x, window=window, filters=filters, output=output, layer=False
    )


@define("Pooling")
def pooling(
    x: Node,
    poolKind: str,
    kernelDims: Const,
    *,
    stride: Const = ONE,
    autoPadding: Const = TRUE,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    ceilOutDim: bool = False,
    includePad: bool = False,
    imageLayout: str = "CHW",
) -> Node:
    function = {"max": "max_pool", "average": "avg_pool"}.get(poolKind.lower())
    if function is None:
        raise Unsupported(f"there is no {poolKind!r} pooling")
    window = Window(kernelDims, stride, autoPadding, lowerPad, upperPad, round_up=ceilOutDim)
    window.planar = is_planar(imageLayout)
    counted = includePad and function == "avg_pool"
    return layers.pooling(x, window=window, function=function, include_pad=counted)


def _old_pooling(name: str, kind: str) -> None:
    @define(name)
    def body(
        x: Node,
        width: Const,
        height: Const,
        across: Const,
        down: Const,
        *,
        imageLayout: str = "CHW",
    ) -> Node:
        size, stride = Const((width, height)), Const((across, down))
        return pooling(x, kind, size, stride=stride, autoPadding=ZERO, imageLayout=imageLayout)


_old_pooling("MaxPooling", "max")
_old_pooling("AveragePooling", "average")


@define("MaxUnpooling")
def unpooling(
    x: Node,
    original: Node,
    kernelDims: Const,
    *,
    stride: Const = ONE,
    autoPadding: Const = TRUE,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
) -> Node:
    window = Window(kernelDims, stride, autoPadding, lowerPad, upperPad)
    return layers.unpooling(x, original, window=window)


@define("BatchNormalization")
def batch_normalization(
    x: Node,
    scale: Node,
    bias: Node,
    runMean: Node | None = None,
    runVariance: Node | None = None,
    runCount: Node | None = None,
    *,
    spatial: bool = False,
    normalizationTimeConstant: Const = ZERO,
    blendTimeConstant: Const = ZERO,
    epsilon: Const = EPSILON,
    imageLayout: str = "CHW",
) -> Node:
    """Our layer keeps running statistics of its own, which the first minibatch sets."""
    if blendTimeConstant.number() != 0:
        raise Unsupported(
            "blendTimeConstant cannot be converted; training uses the minibatch alone"
        )
    if spatial and not is_planar(imageLayout):
        raise Unsupported('spatial statistics need imageLayout="cudnn"')
    time_constant = normalizationTimeConstant
    return layers.batch_norm(
        x, scale, bias, spatial=spatial, time_constant=time_constant, epsilon=epsilon
    )
