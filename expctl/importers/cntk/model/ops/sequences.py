"""Functions along a sequence."""

from expctl.importers.cntk.model.assembly import Assembly, Unsupported, Value, Varies
from expctl.importers.cntk.model.network import Function
from expctl.importers.cntk.model.ops.registry import Call, converts

Span = tuple[int, int | None]

_SAME = {
    "Sequence::Softmax": "sequence_softmax",
    "Sequence::IsFirst": "is_first",
    "Sequence::IsLast": "is_last",
}


@converts(*_SAME)
def _same(call: Call, x: Value) -> Value:
    return call.net.op(_SAME[call.function.op], x)


@converts("PastValue", "FutureValue")
def _delay(call: Call, x: Value, initial: Value) -> Value:
    net, op = call.net, "past_value" if call.function.op == "PastValue" else "future_value"
    if initial.varies == Varies.BY_STEP:
        initial = net.op("last" if op == "past_value" else "first", initial)
    if initial.size in (1, x.size):
        initial = net.reshape(initial, x.shape if initial.size > 1 else ())
    return net.op(op, x, initial, steps=call["offset"], shape=x.shape)


@converts("ReconcileDynamicAxis")
def _reconcile(call: Call, x: Value, like: Value) -> Value:
    return call.net.op("broadcast_as", x, like) if like.varies == Varies.BY_STEP else x


@converts("Sequence::ReduceElements")
def _reduce(call: Call, x: Value) -> Value:
    op, kind = call.net.op, call["reductionOpName"]
    if kind in ("Sum", "Mean", "Max"):
        y = op(f"sequence_{kind.lower()}", x)
    elif kind == "Min":
        y = op("negative", op("sequence_max", op("negative", x)))
    else:
        raise Unsupported(f"there is no {kind} over a sequence")
    return call.net.reshape(y, (1, *y.shape)) if call.get("reductionKeepDimensions") else y


@converts("Where")
def _where(call: Call, condition: Value) -> Value:
    node = call.net.nodes[condition.node]
    if node.op == "broadcast_as" and call.net.number(node.inputs[0]) not in (None, 0, 1):
        raise Unsupported("it stretches a sequence, as UnfoldFrom does with a length_increase")
    return _select(call, call.net.op("sequence_position", condition), call.function)


@converts("PackedIndex")
def _packed_index(_call: Call, _layout: Value, steps: Value) -> Value:
    return steps


@converts("GatherPacked")
def _gather(call: Call, x: Value, _index: Value) -> Value:
    return _select(call, x, _where_of(call))


@converts("ScatterPacked")
def _scatter(call: Call, x: Value, _index: Value, _layout: Value) -> Value:
    condition = call.value(_where_of(call).inputs[0])
    if x.varies == Varies.BY_STEP:
        return call.net.op("sequence_scatter", x, condition)
    return call.net.op("where", call.net.reshape(condition, ()), x, 0)


def _where_of(call: Call) -> Function:
    """The function that chooses the steps for a gather or scatter."""
    index = call.network.producer(call.function.inputs[1])
    where = call.network.producer(index.inputs[-1])
    if (index.op, where.op) != ("PackedIndex", "Where"):
        raise Unsupported("its steps do not come from a condition")
    return where


def _select(call: Call, x: Value, where: Function) -> Value:
    """The chosen steps of x. A result that always has one step is not a sequence."""
    net, condition = call.net, call.value(where.inputs[0])
    span = _span(net, condition.node)
    if span in ((0, 1), (-1, None)):
        return net.op("first" if span == (0, 1) else "last", x)
    if span:
        y = net.op("sequence_slice", x, begin=span[0], end=span[1])
    else:
        y = net.op("sequence_gather", x, condition)
    lengths = [where.attrs.get(f"newSequenceAxisLength{k}Factor") for k in ("Scaling", "Additive")]
    return net.op("first", y) if lengths == [0, 1] else y


def _span(net: Assembly, condition: str, depth: int = 2) -> Span | None:
    """The range of steps that a condition picks, if it is one that CNTK makes for a slice.

    Zeros delayed by n steps from an initial 1 mark the first or last n steps. `1 −` marks the
    others, and a product marks a start and an end.
    """
    node = net.nodes[condition]
    if node.op in ("past_value", "future_value") and net.number(node.inputs[1]) == 1:
        zeros, steps = net.nodes[node.inputs[0]], node.attrs["steps"]
        if zeros.op == "broadcast_as" and net.number(zeros.inputs[0]) == 0:
            return (0, steps) if node.op == "past_value" else (-steps, None)
    if depth and node.op == "subtract" and net.number(node.inputs[0]) == 1:
        if inner := _span(net, node.inputs[1], 0):
            return (0, inner[0]) if inner[1] is None else (inner[1], None)
    elif depth > 1 and node.op == "multiply":
        start, end = (_span(net, name, 1) for name in node.inputs)
        if start and end and start[1] is None and end[0] == 0:
            return start[0], end[1]
    return None
