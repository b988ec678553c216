"""LSTMs. A plain one becomes our `lstm`; peepholes, projections and stabilisers need a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from expctl.cntk.library import leaves
from expctl.cntk.library.arrays import sequential
from expctl.cntk.library.core import each, splice
from expctl.cntk.library.layers import GLOROT, STEEPNESS, layer, stabilize, stabilizer
from expctl.cntk.library.sequences import START, delayed
from expctl.cntk.library.values import (
    LIBRARY,
    ONE,
    ZERO,
    Builtin,
    Lazy,
    Record,
    array_of,
    as_macro,
    define,
    ready,
)
from expctl.cntk.network import layers, operations
from expctl.cntk.network.terms import Const, Label, Node, Unsupported, formula

Step = Callable[[Node], Node]
GATES = "icfo"
"""Input, candidate, forget and output, in CNTK's order."""


def named(name: str, node: Node) -> Node:
    node.history.append(Label(name))
    return node


def called(stem: str, weights: Node) -> Node:
    weights.attributes["of"].stem = stem
    return weights


def _same(x: Node) -> Node:
    return x


@dataclass
class Cell:
    """The recurrence of an LSTM, given how to compute its parts."""

    gate: Callable[[int, Node], Node]
    """The input to gate 0 to 3, from the previous output."""
    peephole: Callable[[int], Node] | None = None
    project: Step = _same
    steady: tuple[Step, Step, Step] = (_same, _same, _same)
    """Stabilisers of the previous output, the previous cell and the new cell."""
    initial: tuple[Node | Const, Node | Const] = (START, START)

    def loop(self, dims: Const, cells: Const, reverse: bool = False) -> tuple[Node, Node]:
        """The output and the cell."""
        shift = "future_value" if reverse else "past_value"
        dh = named("dh", delayed(shift, Lazy(lambda: h), self.initial[0], dims))
        dc = named("dc", delayed(shift, Lazy(lambda: c), self.initial[1], cells))
        before, memory = self.steady[0](dh), self.steady[1](dc)

        def opened(index: int, name: str, seen: Node) -> Node:
            total = self.gate(index, before)
            total = (
                each("+", total, each("*", self.peephole(index), seen)) if self.peephole else total
            )
            return named(name, each("sigmoid", total))

        entering = each("*", opened(0, "enter", memory), each("tanh", self.gate(1, before)))
        c: Node = named("c", each("+", each("*", opened(2, "keep", memory), dc), entering))
        output = each("*", opened(3, "leave", self.steady[2](c)), each("tanh", c))
        h: Node = named("h", self.project(output))
        return h, c


def _times(n: int, size: Const) -> Const:
    return ZERO if n == 0 else size if n == 1 else formula(n * size.integer(), Const(n), "*", size)


@define("RecurrentLSTMLayer")
def lstm_layer(
    outputDim: Const,
    *,
    cellShape: Const | None = None,
    goBackwards: bool = False,
    usePeepholes: bool = False,
    trainInitialState: bool = False,
    init: str = GLOROT,
    initValueScale: Const = ONE,
    enableSelfStabilization: bool = False,
) -> Builtin:
    def drawn(name: str, *dims: Const) -> Node:
        return called(name, leaves.tensor(Const(dims), init=init, initValueScale=initValueScale))

    projects = cellShape is not None and cellShape.integer() != outputDim.integer()
    if not (projects or usePeepholes or trainInitialState or enableSelfStabilization):
        width = _times(4, outputDim)
        w, r, b = drawn("W", width, ZERO), drawn("R", width, outputDim), leaves.bias(width)
        return layer(lambda x: layers.lstm(w, x, r, b, dim=outputDim, reverse=goBackwards))

    def build(x: Node, dim: Const, cells: Const) -> Node:
        width, joined = _times(4, cells), {}

        def gate(index: int, before: Node) -> Node:
            if before not in joined:
                now = each("+", leaves.bias(width), operations.times(drawn("W", width, ZERO), x))
                past = operations.times(drawn("R", width, dim), before)
                joined[before] = named("gates", each("+", now, past))
            begin, end = _times(index, cells), _times(index + 1, cells)
            return operations.part(joined[before], begin=begin, end=end, axis=1)

        steady = [stabilizer(STEEPNESS) if enableSelfStabilization else _same for _ in range(4)]
        cell = Cell(gate, steady=(steady[0], steady[1], steady[2]))
        if usePeepholes:
            cell.peephole = lambda index: drawn(f"C{GATES[index]}", cells)
        if projects:
            cell.project = lambda h: operations.times(drawn("P", dim, cells), steady[3](h))
        if trainInitialState:
            cell.initial = (leaves.bias(dim), leaves.bias(cells))
        return cell.loop(dim, cells, goBackwards)[0]

    uses: list[Node] = []

    def apply(x: Node) -> Node:
        uses.append(x)
        if len(uses) > 1:
            raise Unsupported("only a plain LSTM layer can be applied twice")
        return as_macro("LSTM", build, x=x, dim=outputDim, cells=cellShape or outputDim)

    return layer(apply)


@define("RecurrentLSTMLayerStack")
def lstm_layer_stack(
    layerDims: Const,
    *,
    cellShapes: Const | None = None,
    usePeepholes: bool = False,
    init: str = GLOROT,
    initValueScale: Const = ONE,
    enableSelfStabilization: bool = False,
) -> Builtin:
    make = partial(
        lstm_layer,
        usePeepholes=usePeepholes,
        init=init,
        initValueScale=initValueScale,
        enableSelfStabilization=enableSelfStabilization,
    )
    sizes = _sizes(layerDims, cellShapes)
    return sequential(array_of([make(dim, cellShape=cells) for dim, cells in sizes]))


def _sizes(layerDims: Const, cellDims: Const | None) -> list[tuple[Const, Const]]:
    dims, cells = layerDims.items(), (cellDims or layerDims).items()
    if len(dims) != len(cells) or len(dims) > 100:
        raise Unsupported("it needs one cell size for each layer, and at most 100 layers")
    return list(zip(dims, cells, strict=True))


def _hook(*_arguments: Any) -> None:
    raise Unsupported("this hook can only be passed to the LSTMP functions")


define("BS.RNNs.PreviousHC", "BS.RNNs.NextHC", "BS.RNNs.NoAuxInputHook")(_hook)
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
    if previous not in (None, *_BACKWARDS) or augment not in (
        None,
        LIBRARY["BS.RNNs.NoAuxInputHook"],
    ):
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
    for dim, cells in _sizes(layerDims, cellDims):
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
    for dim, cells in _sizes(layerDims, cellDims):
        both = [
            _lstmp(x, dim, cells, reverse, enableSelfStabilization) for reverse in (False, True)
        ]
        joined = {key: ready(splice(array_of([one.get(key) for one in both]))) for key in "hc"}
        states.append(Record({**joined, "dim": ready(_times(2, dim))}))
        x = stabilize(states[-1].get("h"), enabled=enableSelfStabilization)
    return array_of(states)
