"""The LSTMs of `BS.RNNs`, which have peepholes and separate weights for each gate."""

from functools import partial
from typing import Any

from expctl.importers.cntk.library import leaves
from expctl.importers.cntk.library.core import each, splice
from expctl.importers.cntk.library.layers import stabilize
from expctl.importers.cntk.library.recurrent import GATES, Cell, called, layer_sizes, multiple
from expctl.importers.cntk.library.sequences import START, delayed
from expctl.importers.cntk.library.values import (
    LIBRARY,
    Lazy,
    Record,
    array_of,
    as_macro,
    as_record,
    define,
    ready,
)
from expctl.importers.cntk.network import operations
from expctl.importers.cntk.network.terms import NONE, ZERO, Const, Node, Unsupported


def _define_hook(name: str, shift: str) -> None:
    @define(name)
    def hook(state: Lazy, *, layerIndex: Const = ZERO) -> Record:
        def member(key: str) -> Lazy:
            return Lazy(lambda: as_record(state.get()).get(key))

        moved = {key: ready(delayed(shift, member(key), START)) for key in "hc"}
        return Record({**moved, "dim": member("dim")})


@define("BS.RNNs.NoAuxInputHook")
def no_aux_input(_x: Lazy, _state: Lazy) -> Const:
    return NONE


_define_hook("BS.RNNs.PreviousHC", "past_value")
_define_hook("BS.RNNs.NextHC", "future_value")
_BACKWARDS = {LIBRARY["BS.RNNs.PreviousHC"]: False, LIBRARY["BS.RNNs.NextHC"]: True}


def _lstmp(x: Node, dim: Const, cells: Const, reverse: bool, stabilized: bool) -> Record:
    """An LSTM with peepholes and separate weights for each gate."""
    steady, state = partial(stabilize, enabled=stabilized), {"dim": ready(dim)}

    def build(x: Node, dim: Const, cells: Const) -> Node:
        def gate(index: int, before: Node) -> Node:
            b = called(f"b{GATES[index]}", leaves.bias(cells))
            w = called(f"W{GATES[index]}", leaves.weight(cells, ZERO))
            r = called(f"R{GATES[index]}", leaves.weight(cells, dim))
            return each("+", each("+", b, operations.times(w, x)), operations.times(r, before))

        def peephole(index: int) -> Node:
            return called(f"C{GATES[index]}", leaves.diagonal(cells))

        cell = Cell(gate, peephole, steady=(steady, steady, steady))
        if dim.integer() != cells.integer():
            cell.project = lambda h: operations.times(
                called("P", leaves.weight(dim, cells)), steady(h)
            )
        h, c = cell.loop(dim, cells, reverse)
        state["c"] = ready(c)
        return h

    state["h"] = ready(as_macro("LSTMP", build, x=x, dim=dim, cells=cells))
    return Record(state)


def _direction(previous: Any, augment: Any = None) -> bool:
    plain = augment in (None, LIBRARY["BS.RNNs.NoAuxInputHook"])
    if previous not in (None, *_BACKWARDS) or not plain:
        raise Unsupported("only the hooks PreviousHC, NextHC and NoAuxInputHook can be converted")
    return _BACKWARDS.get(previous, False)


@define("BS.RNNs.RecurrentLSTMP")
def lstmp(
    outputDim: Const,
    x: Node,
    *,
    cellDim: Const | None = None,
    inputDim: Const = ZERO,
    previousHook: Any = None,
    augmentInputHook: Any = None,
    augmentInputDim: Const = ZERO,
    layerIndex: Const = ZERO,
    enableSelfStabilization: bool = False,
) -> Record:
    """`inputDim` is inferred, and `augmentInputDim` and `layerIndex` concern other hooks."""
    reverse = _direction(previousHook, augmentInputHook)
    return _lstmp(x, outputDim, cellDim or outputDim, reverse, enableSelfStabilization)


@define("BS.RNNs.RecurrentLSTMPStack")
def lstmp_stack(
    layerDims: Const,
    x: Node,
    *,
    cellDims: Const | None = None,
    inputDim: Const = ZERO,
    previousHook: Any = None,
    augmentInputHook: Any = None,
    augmentInputDim: Const = ZERO,
    enableSelfStabilization: bool = False,
) -> Any:
    reverse, states = _direction(previousHook, augmentInputHook), []
    for dim, cells in layer_sizes(layerDims, cellDims):
        states.append(_lstmp(x, dim, cells, reverse, enableSelfStabilization))
        x = stabilize(states[-1].get("h"), enabled=enableSelfStabilization)
    return array_of(states)


@define("BS.RNNs.RecurrentBidirectionalLSTMPStack")
def bidirectional_stack(
    layerDims: Const,
    x: Node,
    *,
    cellDims: Const | None = None,
    inputDim: Const = ZERO,
    enableSelfStabilization: bool = False,
) -> Any:
    states = []
    for dim, cells in layer_sizes(layerDims, cellDims):
        both = [
            _lstmp(x, dim, cells, reverse, enableSelfStabilization) for reverse in (False, True)
        ]
        joined = {key: ready(splice(array_of([one.get(key) for one in both]))) for key in "hc"}
        states.append(Record({**joined, "dim": ready(multiple(2, dim))}))
        x = stabilize(states[-1].get("h"), enabled=enableSelfStabilization)
    return array_of(states)
