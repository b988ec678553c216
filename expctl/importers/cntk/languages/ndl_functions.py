"""NDL's functions: the standard ones in any letter case, and those that it calls differently."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from expctl.core.errors import suggestion
from expctl.importers.cntk.languages.preparation import Context
from expctl.importers.cntk.library import LIBRARY, images, leaves
from expctl.importers.cntk.library.sequences import START, delayed
from expctl.importers.cntk.library.values import (
    NO_EFFECT,
    Builtin,
    Function,
    Lazy,
    as_const,
    as_text,
    ready,
)
from expctl.importers.cntk.network.terms import ONE, ZERO, Const, Node, Unsupported
from expctl.importers.cntk.source import Place

_ALIASES = {
    "If": "BS.Boolean.If",
    "Const": "Constant",
    "Cos": "Cosine",
    "CosDist": "CosDistance",
    "CEWithSM": "CrossEntropyWithSoftmax",
    "SE": "SquareError",
    "L1Reg": "MatrixL1Reg",
    "L2Reg": "MatrixL2Reg",
    "PerDimMVNorm": "PerDimMeanVarNormalization",
    "PerDimMVDeNorm": "PerDimMeanVarDeNormalization",
    "Image": "ImageInput",
    "SparseImage": "SparseImageInput",
}
_RENAMED = {"mapcount": "mapDims", "kernelshape": "kernelDims"}
_NEEDS_GRADIENT = ("needgradient", "needsgradient", "computegradient")
_LEGACY_LAYOUT = ("ImageInput", "SparseImageInput", "MaxPooling", "AveragePooling")
"""In NDL, these take images as [channels, width, height] unless told otherwise."""


def _delay(function: str) -> Builtin:
    def body(
        rows: Const,
        *rest: Lazy,
        timeStep: Const = ONE,
        delayTime: Const = ONE,
        defaultHiddenActivity: Const = START,
    ) -> Node:
        if not rest:
            raise Unsupported("it needs a size and an input")
        steps = delayTime if timeStep is ONE else timeStep
        return delayed(function, rest[-1], defaultHiddenActivity, rows, steps)

    return Builtin(body, function)


def _convolution(
    w: Node,
    x: Node,
    *sizes: Const,
    zeroPadding: Const = ZERO,
    imageLayout: str = "",
    mapDims: Const = ZERO,
    stride: Const = ONE,
    sharing: Const = images.TRUE,
    autoPadding: Const = images.TRUE,
    lowerPad: Const = ZERO,
    upperPad: Const = ZERO,
    transpose: bool = False,
) -> Node:
    """NDL's convolution: by a kernel's shape, or by width, height, filters and two strides."""
    if len(sizes) not in (1, 5) or transpose:
        raise Unsupported("only the forms with 3 and 7 arguments, not transposed, can be converted")
    kernel, layout = sizes[0], imageLayout or "CHW"
    if len(sizes) == 5:
        kernel, mapDims, stride = Const(sizes[:2]), sizes[2], Const(sizes[3:])
        autoPadding, layout = zeroPadding, imageLayout or "HWC"
    margins: dict[str, Any] = {
        "autoPadding": autoPadding,
        "lowerPad": lowerPad,
        "upperPad": upperPad,
    }
    return images.convolution(
        w, x, kernel, mapDims=mapDims, stride=stride, sharing=sharing, imageLayout=layout, **margins
    )


class _ImageParameter(Function):
    """A parameter whose last three axes are given as an image's."""

    inner = LIBRARY["ParameterTensor"]

    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any:
        if len(arguments) < 3:
            raise Unsupported("it needs a width, a height and a number of channels")
        keywords = dict(named)
        *rows, width, height, channels = arguments
        planar = leaves.is_planar(as_text(keywords.pop("imageLayout").get()))
        dims = (width, height, channels) if planar else (channels, width, height)
        return leaves.ByDims("ParameterTensor").call([*rows, *dims], keywords)


_OWN: dict[str, Function] = {
    "Input": leaves.ByDims("Input"),
    "InputValue": leaves.ByDims("Input"),
    "SparseInput": leaves.ByDims("Input"),
    "ImageParameter": _ImageParameter(),
    "PastValue": _delay("past_value"),
    "Delay": _delay("past_value"),
    "FutureValue": _delay("future_value"),
    "Convolution": Builtin(_convolution, "Convolution"),
}
_STANDARD = {
    name: f
    for name, f in LIBRARY.items()
    if isinstance(f, Function) and not re.search(r"Layer|BFF|\.", name)
}
_ALL = _STANDARD | {alias: LIBRARY[name] for alias, name in _ALIASES.items()} | _OWN
_FUNCTIONS = {name.lower(): function for name, function in _ALL.items()}


def find_function(name: str, keywords: dict[str, Lazy], context: Context, place: Place) -> Function:
    """The function of this name. Respells `keywords` for it; NDL ignores those that it lacks."""
    function = _FUNCTIONS.get(name.lower())
    if function is None:
        raise Unsupported(f"it is not defined, or cannot be converted{suggestion(name, _ALL)}")
    builtin: Any = getattr(function, "inner", function)
    known = {
        key.lower(): key for key in (*inspect.signature(builtin.body).parameters, "tag", *NO_EFFECT)
    }
    given, learns = dict(keywords), "learningratemultiplier" in known
    keywords.clear()
    if builtin.name in _LEGACY_LAYOUT or isinstance(function, _ImageParameter):
        known["imagelayout"] = "imageLayout"
        keywords["imageLayout"] = ready(Const("HWC"))
    for key, value in sorted(given.items(), key=lambda item: item[0].lower() in _NEEDS_GRADIENT):
        spelled = known.get(_RENAMED.get(key.lower(), key).lower())
        if spelled:
            keywords[spelled] = value
        elif learns and key.lower() in _NEEDS_GRADIENT:
            if not as_const(value.get()).number():
                keywords["learningRateMultiplier"] = ready(ZERO)
        else:
            context.sources.note(place, f"{key}: no effect; {name} has no such argument")
    context.note_arguments(place, list(keywords))
    return function
