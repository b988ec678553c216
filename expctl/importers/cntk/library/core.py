"""Arithmetic, reshaping and criteria."""

from collections.abc import Callable
from typing import Any

from expctl.importers.cntk.library.values import as_node, define, elements
from expctl.importers.cntk.network import operations as ops
from expctl.importers.cntk.network.tensors import constant
from expctl.importers.cntk.network.terms import ONE, ZERO, Const, Node, Unsupported, formula


def each(function: str, *xs: Node | float) -> Node:
    nodes = [x if isinstance(x, Node) else constant(value=Const(x)) for x in xs]
    return ops.elementwise(*nodes, function=function)


def _unary(function: str) -> Callable[[Node], Node]:
    def body(x: Node) -> Node:
        return each(function, x)

    return body


def _binary(function: str) -> Callable[[Node, Node], Node]:
    def body(a: Node, b: Node) -> Node:
        return each(function, a, b)

    return body


def _reduction(function: str) -> Callable[..., Node]:
    def body(x: Node, *, axis: int | None = None) -> Node:
        return ops.reduction(x, function=function, axis=axis or 0)

    return body


def _normaliser(function: str) -> Callable[..., Node]:
    def body(z: Node, *, axis: int = 0) -> Node:
        return ops.normaliser(z, function=function, axis=axis)

    return body


def _criterion(function: str) -> Callable[[Node, Node], Node]:
    def body(a: Node, b: Node) -> Node:
        return total(ops.compare(a, b, function=function))

    return body


def total(node: Node) -> Node:
    node.totals = True
    return node


_SAME_NAMES = "Abs Ceil Dropout Exp Floor Log Mean Reciprocal Sigmoid Sin Sqrt Square Tanh"
_FAMILIES: dict[Callable[[str], Callable[..., Node]], dict[str, str]] = {
    _unary: {
        **{name: name.lower() for name in _SAME_NAMES.split()},
        "ReLU RectifiedLinear": "relu",
        "Cosine": "cos",
        "Negate": "negative",
        "StopGradient": "stop_gradient",
        "InvStdDev": "inv_std",
        "MeanVarNorm": "normalize",
        "LogPrior": "log_prior",
    },
    _binary: {
        "Plus": "+",
        "Minus": "-",
        "ElementTimes Scale DiagTimes ColumnElementTimes RowElementTimes BS.Boolean.And": "*",
        "ElementDivide": "/",
        "LogPlus": "log_add_exp",
        "Less": "<",
        "LessEqual": "<=",
        "Greater": ">",
        "GreaterEqual": ">=",
        "Equal": "==",
        "NotEqual": "!=",
    },
    _reduction: {
        "ReduceSum SumColumnElements": "reduce_sum",
        "ReduceMean": "reduce_mean",
        "ReduceMin": "reduce_min",
        "ReduceMax": "reduce_max",
        "ReduceLogSum": "reduce_log_sum_exp",
    },
    _normaliser: {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Hardmax": "hardmax"},
    _criterion: {"SquareError": "squared_error", "Logistic": "binary_cross_entropy"},
}
for _family, _members in _FAMILIES.items():
    for _names, _function in _members.items():
        define(*_names.split())(_family(_function))


@define("Identity")
def identity(x: Any) -> Any:
    return x


@define("Pass")
def pass_(x: Node) -> Node:
    return ops.same(x)


@define("Round")
def round_(x: Node) -> Node:
    return each("floor", each("+", x, 0.5))


@define("Clip")
def clip(minValue: Node, maxValue: Node, x: Node) -> Node:
    return each("clip", x, minValue, maxValue)


@define("BS.Boolean.If")
def if_(condition: Node, a: Node, b: Node) -> Node:
    return each("where", condition, a, b)


@define("BS.Boolean.Not")
def not_(x: Node) -> Node:
    return each("-", 1, x)


@define("BS.Boolean.Or")
def or_(a: Node, b: Node) -> Node:
    return each("maximum", a, b)


@define("PerDimMeanVarNormalization")
def normalization(x: Node, mean: Node, invStdDev: Node) -> Node:
    return each("*", each("-", x, mean), invStdDev)


@define("PerDimMeanVarDeNormalization")
def denormalization(x: Node, mean: Node, invStdDev: Node) -> Node:
    return each("+", each("/", x, invStdDev), mean)


@define("Times")
def times(w: Node, x: Node, *, outputRank: int = 1, inferInputRankToMap: int = -1) -> Node:
    return ops.times(w, x, output_rank=outputRank, map_rank=inferInputRankToMap)


@define("TransposeTimes")
def transpose_times(w: Node, x: Node) -> Node:
    return ops.transpose_times(w, x)


@define("SumElements")
def sum_elements(x: Node) -> Node:
    return total(ops.reduction(x, function="reduce_sum", axis=0))


@define("MatrixL1Reg")
def l1_norm(x: Node) -> Node:
    return sum_elements(each("abs", x))


@define("MatrixL2Reg")
def l2_norm(x: Node) -> Node:
    return each("sqrt", sum_elements(each("square", x)))


@define("CosDistance")
def cosine(a: Node, b: Node) -> Node:
    return ops.compare(a, b, function="cosine_similarity")


@define("CrossEntropy")
def cross_entropy(labels: Node, p: Node) -> Node:
    return each("negative", sum_elements(each("*", labels, each("log", p))))


@define("CrossEntropyWithSoftmax")
def softmax_cross_entropy(labels: Node, z: Node, *, axis: int = 0) -> Node:
    if axis == 0:
        return total(ops.compare(labels, z, function="cross_entropy_with_softmax"))
    scores = each("*", labels, ops.normaliser(z, function="log_softmax", axis=axis))
    return each("negative", ops.reduction(scores, function="reduce_sum", axis=axis))


@define("ClassificationError", "ErrorPrediction")
def classification_error(labels: Node, z: Node, topN: Const = ONE, *, axis: int = 0) -> Node:
    if axis == 0:
        return total(ops.compare(labels, z, function="classification_error", top_n=topN))
    if topN.value != 1:
        raise Unsupported("topN cannot be combined with an axis")
    hits = each("*", labels, ops.normaliser(z, function="hardmax", axis=axis))
    right = ops.reduction(hits, function="reduce_sum", axis=axis)
    return each("-", 1, ops.reduction(right, function="reduce_mean", axis=0))


@define("Splice", "RowStack")
def splice(inputs: Any, *more: Node, axis: int = 1) -> Node:
    nodes = [*map(as_node, elements(inputs)), *more]
    if not nodes:
        raise Unsupported("there is nothing to join")
    return ops.splice(*nodes, axis=axis)


@define("RowRepeat")
def row_repeat(x: Node, count: int) -> Node:
    if not 0 < count <= 1000:
        raise Unsupported(f"cannot repeat {count} times")
    return ops.splice(*[x] * count, axis=1)


@define("Slice")
def slice_(begin: Const, end: Const, x: Node, *, axis: int = 1) -> Node:
    if axis >= 0:
        return ops.part(x, begin=begin, end=end, axis=axis)
    bounds = (begin.integer(), end.integer())
    if bounds in ((0, 1), (-1, 0)):
        return ops.over_steps(x, function="first" if bounds[1] else "last")
    return ops.over_steps(x, function="sequence_slice", bounds=bounds if bounds[1] else bounds[:1])


@define("RowSlice")
def row_slice(begin: Const, rows: Const, x: Node) -> Node:
    from_start = begin.value == 0 and begin.origin is None
    end = rows if from_start else formula(begin.integer() + rows.integer(), begin, "+", rows)
    return ops.part(x, begin=begin, end=end, axis=1)


@define("NewReshape")
def reshape(x: Node, dims: Const, *, beginAxis: int = 0, endAxis: int = 0) -> Node:
    return ops.reshape(x, dims=dims, begin=beginAxis, end=endAxis)


@define("ReshapeDimension")
def reshape_dimension(x: Node, axis: int, dims: Const) -> Node:
    return reshape(x, dims, beginAxis=axis, endAxis=axis + 1)


@define("FlattenDimensions")
def flatten_dimensions(x: Node, axis: int, count: int) -> Node:
    return reshape(x, ZERO, beginAxis=axis, endAxis=axis + count)


@define("SplitDimension")
def split_dimension(x: Node, axis: int, count: Const) -> Node:
    return reshape_dimension(x, axis, Const((ZERO, count)))


@define("TransposeDimensions", "Transpose")
def transpose(x: Node, first: int = 1, second: int = 2) -> Node:
    return ops.swap_axes(x, first=first, second=second)
