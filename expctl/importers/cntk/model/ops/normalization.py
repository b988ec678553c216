"""Batch normalisation."""

import logging

import numpy as np

from expctl.core.streams import Shape
from expctl.importers.cntk.model.assembly import Value
from expctl.importers.cntk.model.ops.registry import Call, converts

logger = logging.getLogger(__name__)

_FOR_EVER = 1e30
_SMALLEST_EPSILON = 1e-30


@converts("BatchNormalization")
def _batch_normalization(
    call: Call, x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *count: Value
) -> Value:
    """The oldest files have no count."""
    net, per_channel = call.net, scale.size < x.size or x.size == x.shape[0]
    if call.get("blendTimeConstant"):
        logger.warning("%s: training will not blend in the running statistics", call.function)
    if per_channel and x.shape[0] != scale.size:
        operand = net.last(net.reshape(x, (scale.size, x.size // scale.size)))
    else:
        operand = net.last(x) if per_channel else net.plain(x)
    shape = operand.shape[-1:] if per_channel else operand.shape
    y = net.op(
        "batch_normalize",
        operand,
        *(net.reshape(part, shape) for part in (scale, bias)),
        *(_buffer(call, part, shape) for part in (mean, variance)),
        _buffer(call, count[0] if count else net.value(0), ()),
        time_constant=min(call["normalizationTimeConstant"], _FOR_EVER),
        epsilon=max(call["epsilon"], _SMALLEST_EPSILON),
    )
    return net.reshape(net.first(y), x.shape) if per_channel else y


def _buffer(call: Call, statistic: Value, shape: Shape) -> Value:
    """A statistic as a buffer of just this shape, which layers that share it also share."""
    net = call.net
    array, node = net.array(statistic).reshape(shape), net.nodes[statistic.node]
    if node.op == "constant":
        return net.stored("buffer", call.new_name("statistic"), array.astype(np.float32))
    return net.stored("buffer", node.name, array)
