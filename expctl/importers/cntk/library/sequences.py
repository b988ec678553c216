"""Delays, and other functions along the dynamic axis."""

from collections.abc import Callable
from typing import Any

from expctl.importers.cntk.library.values import Builtin, Lazy, as_node, define
from expctl.importers.cntk.network import operations
from expctl.importers.cntk.network.terms import ONE, ZERO, Const, Node, Unsupported, negated

START = Const(0.1)
"""What CNTK's recurrent state is before the first step."""


def delayed(function: str, x: Lazy, initial: Any, dims: Const = ZERO, steps: Const = ONE) -> Node:
    if steps.integer() < 1 or not dims.sizes():
        raise Unsupported("a delay needs a shape, and a timeStep of at least 1")
    node = operations.delay(
        as_node(initial), function=function, steps=steps, dims=tuple(dims.items())
    )
    node.pending = lambda: as_node(x.get())
    return node


def _define_delays(function: str, names: tuple[str, ...], short_name: str) -> None:
    @define(*names)
    def value(
        dims: Const,
        x: Lazy,
        *,
        timeStep: Const = ONE,
        initialState: Node | None = None,
        defaultHiddenActivation: Const = START,
    ) -> Node:
        return delayed(function, x, initialState or defaultHiddenActivation, dims, timeStep)

    @define(short_name)
    def neighbour(x: Lazy, *, initialState: Node | None = None) -> Node:
        return delayed(function, x, initialState or START)


_define_delays("past_value", ("PastValue", "Delay"), "BS.Loop.Previous")
_define_delays("future_value", ("FutureValue",), "BS.Loop.Next")


@define("DelayLayer")
def delay_layer(*, T: Const = ONE, defaultHiddenActivation: Const = ZERO) -> Builtin:
    def apply(x: Lazy) -> Any:
        if T.integer() > 0:
            return delayed("past_value", x, defaultHiddenActivation, steps=T)
        if T.value == 0:
            return x.get()
        steps = Const.derived(-T.value, negated(T), T, folds=True)
        return delayed("future_value", x, defaultHiddenActivation, steps=steps)

    return Builtin(apply)


def _of_one(function: str) -> Callable[[Node], Node]:
    def body(x: Node) -> Node:
        return operations.over_steps(x, function=function)

    return body


def _of_two(function: str) -> Callable[[Node, Node], Node]:
    def body(guide: Node, x: Node) -> Node:
        return operations.over_steps(x, guide, function=function)

    return body


define("BS.Sequences.First")(_of_one("first"))
define("BS.Sequences.Last")(_of_one("last"))
define("BS.Loop.IsFirst")(_of_one("is_first"))
define("BS.Loop.IsLast")(_of_one("is_last"))
define("TimeReverse")(_of_one("sequence_reverse"))
define("BS.Sequences.Gather")(_of_two("sequence_gather"))
define("BS.Sequences.Scatter")(_of_two("sequence_scatter"))
define("BS.Sequences.BroadcastSequenceAs")(_of_two("broadcast_as"))
