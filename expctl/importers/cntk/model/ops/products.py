"""Matrix products and criteria."""

from math import prod

from expctl.importers.cntk.model.assembly import Unsupported, Value
from expctl.importers.cntk.model.ops.registry import Call, converts

_SUMS_THE_SEQUENCE = -2


@converts("Times")
def _times(call: Call, weights: Value, x: Value) -> Value:
    """x @ weights, over all but the last `outputRank` axes of the weights."""
    net, shared = call.net, max(weights.rank - call["outputRank"], 0)
    inner, outputs = prod(weights.shape[:shared]), weights.shape[shared:]
    kept = x.shape[: max(x.rank - shared, 0)]
    matrix = net.reshape(weights, (inner, prod(outputs)))
    product = net.op("matmul", net.reshape(x, (*kept, inner)), matrix)
    if call.get("inferInputRankToMap") == _SUMS_THE_SEQUENCE:
        product = net.op("sequence_sum", product)
    return net.reshape(product, (*kept, *outputs))


@converts("TransposeTimes")
def _transpose_times(call: Call, weights: Value, x: Value) -> Value:
    net = call.net
    if weights.rank > 2 or call["outputRank"] != 1:
        raise Unsupported("it transposes more than a matrix")
    inner = prod(weights.shape[-1:])
    matrix = net.op("transpose", net.reshape(weights, (weights.size // inner, inner)), perm=(1, 0))
    return net.op("matmul", net.reshape(x, (*x.shape[:-1], inner)), matrix)


def _score(call: Call, op: str, a: Value, b: Value, **attrs: int) -> Value:
    vectors = (call.net.reshape(x, [x.size]) for x in (a, b))
    return call.net.reshape(call.net.op(op, *vectors, **attrs), [1])


@converts("CrossEntropyWithSoftmax")
def _cross_entropy(call: Call, z: Value, labels: Value) -> Value:
    return _score(call, "cross_entropy_with_softmax", labels, z)


@converts("ClassificationError")
def _classification_error(call: Call, z: Value, labels: Value, top: Value | None = None) -> Value:
    top_n = int(call.net.array(top).item()) if top else 1
    return _score(call, "classification_error", labels, z, top_n=top_n)


@converts("SquaredError")
def _squared_error(call: Call, a: Value, b: Value) -> Value:
    return _score(call, "squared_error", a, b)


@converts("Logistic")
def _logistic(call: Call, p: Value, labels: Value, weight: Value | None = None) -> Value:
    loss = _score(call, "binary_cross_entropy", labels, p)
    if weight and weight.size > 1:
        raise Unsupported("it weighs each element")
    return call.net.op("multiply", loss, weight) if weight else loss


@converts("CosDistance")
def _cosine(call: Call, a: Value, b: Value) -> Value:
    return call.net.reshape(_score(call, "cosine_similarity", a, b), [])
