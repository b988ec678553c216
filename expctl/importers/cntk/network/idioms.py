"""Groups of nodes that CNTK's users write for want of one op that we have."""

from collections.abc import Callable

from expctl.importers.cntk.network import layers, operations
from expctl.importers.cntk.network.tensors import constant, made_by, parameter
from expctl.importers.cntk.network.terms import Const, Form, Node, formula


class _Different(Exception):
    """The nodes are not the idiom."""


def _require(condition: object) -> None:
    if not condition:
        raise _Different


def _inputs(node: Node, constructor: Callable[..., Node]) -> list[Node]:
    _require(made_by(node, constructor))
    return node.inputs


def _operands(node: Node, function: str) -> list[Node]:
    _require(node.attributes.get("function") == function)
    return node.inputs


def _with_number(node: Node, sign: str) -> tuple[Node, Const]:
    number, other = sorted(_operands(node, sign), key=lambda x: not made_by(x, constant))
    _require(made_by(number, constant))
    return other, number.attributes["value"]


def _normalize(node: Node) -> Node:
    """(x − Mean(x)) .* InvStdDev(x)"""
    centred, factor = _operands(node, "*")
    x, mean = _operands(centred, "-")
    _require(_operands(mean, "mean") == _operands(factor, "inv_std") == [x])
    _require(mean.name is factor.name is None)
    return operations.elementwise(x, function="normalize")


def _log_prior(node: Node) -> Node:
    """Log(Mean(labels)), which CNTK keeps finite for a class that never occurs."""
    (mean,) = _operands(node, "log")
    return operations.elementwise(*_operands(mean, "mean"), function="log_prior")


def _response_norm(node: Node) -> Node:
    """x .* Reciprocal(Exp(beta .* Log(k + a constant convolution of x .* x over the channels)))"""
    x, inverse = _operands(node, "*")
    (power,) = _operands(_operands(inverse, "reciprocal")[0], "exp")
    logarithm, beta = _with_number(power, "*")
    flattened, bias = _with_number(_operands(logarithm, "log")[0], "+")
    (sums,) = _inputs(flattened, operations.reshape)
    weights, split = _inputs(sums, layers.convolution)[:2]
    _require(_operands(_inputs(split, operations.reshape)[0], "*") == [x, x])
    _require(split.attributes["begin"] == 3 and split.attributes["dims"].sizes() == (0, 1))
    _inputs(weights, parameter)
    kernel, window = weights.attributes["of"], sums.attributes["window"]
    span = window.kernel.items()[-1]
    _require(window.kernel.sizes() == (1, 1, span.value) and span.value % 2 and window.pad.value)
    _require(window.stride.sizes() == (1,) and kernel.value and kernel.multiplier.value == 0)
    total = float(f"{kernel.value.number() * span.number():.12g}")
    return layers.response_norm(
        x,
        radius=_undone(_undone(span, "+", 1, 0), "*", 2, 1) or Const(span.integer() // 2),
        bias=bias,
        alpha=_undone(kernel.value, "/", span.value, 0) or formula(total, kernel.value, "*", span),
        beta=beta,
    )


def _undone(result: Const | None, sign: str, operand: float, wanted: int) -> Const | None:
    """n, if the result was written as `n sign operand` (wanted=0) or the reverse (wanted=1)."""
    origin = result and result.origin
    if not isinstance(origin, Form) or origin.template != f"{{}} {sign} {{}}":
        return None
    found, other = origin.parts[wanted], origin.parts[1 - wanted]
    matches = isinstance(other, Const) and other.value == operand
    return found if matches and isinstance(found, Const) else None


def recognise(node: Node) -> None:
    """Turn a node that ends an idiom into the op that does the same."""
    for idiom in (_normalize, _log_prior, _response_norm):
        try:
            found = idiom(node)
        except _Different:
            continue
        node.rule, node.inputs, node.attributes = found.rule, found.inputs, found.attributes
        return
