"""Random numbers, and the flag that tells a training step."""

from typing import Any

from expctl.graph.functions import layer
from expctl.graph.symbols import Scope, Symbol


def _drawn(net: Scope, shape: Any, normal: bool) -> Symbol:
    if isinstance(shape, Symbol):
        return net.op("draw_along", shape, normal=normal)
    return net.op("draw", [shape] if isinstance(shape, int) else shape, normal=normal)


@layer(owns=False)
def random_normal(net: Scope, shape: Any) -> Symbol:
    """Standard normal numbers for each record. Given a node, of its shape and on its axis."""
    return _drawn(net, shape, normal=True)


@layer(owns=False)
def random_uniform(net: Scope, shape: Any) -> Symbol:
    """Numbers from 0 to below 1 for each record. Given a node, of its shape and on its axis."""
    return _drawn(net, shape, normal=False)


@layer(owns=False)
def training(net: Scope) -> Symbol:
    """1 in a training step, else 0."""
    return net.op("one_more_in_training", 0)
