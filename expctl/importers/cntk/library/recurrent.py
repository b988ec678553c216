"""LSTMs. A plain one becomes our `lstm`; peepholes, projections and stabilisers need a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

from expctl.importers.cntk.library import leaves
from expctl.importers.cntk.library.arrays import sequential
from expctl.importers.cntk.library.core import each
from expctl.importers.cntk.library.layers import GLOROT, STEEPNESS, layer, stabilizer
from expctl.importers.cntk.library.sequences import START, delayed
from expctl.importers.cntk.library.values import Builtin, Lazy, array_of, as_macro, define
from expctl.importers.cntk.network import layers, operations
from expctl.importers.cntk.network.terms import ONE, ZERO, Const, Label, Node, Unsupported, formula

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
            if self.peephole:
                total = each("+", total, each("*", self.peephole(index), seen))
            return named(name, each("sigmoid", total))

        entering = each("*", opened(0, "enter", memory), each("tanh", self.gate(1, before)))
        c: Node = named("c", each("+", each("*", opened(2, "keep", memory), dc), entering))
        output = each("*", opened(3, "leave", self.steady[2](c)), each("tanh", c))
        h: Node = named("h", self.project(output))
        return h, c


def multiple(n: int, size: Const) -> Const:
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
        width = multiple(4, outputDim)
        w, r, b = drawn("W", width, ZERO), drawn("R", width, outputDim), leaves.bias(width)
        return layer(lambda x: layers.lstm(w, x, r, b, dim=outputDim, reverse=goBackwards))

    def build(x: Node, dim: Const, cells: Const) -> Node:
        width, joined = multiple(4, cells), {}

        def gate(index: int, before: Node) -> Node:
            if before not in joined:
                now = each("+", leaves.bias(width), operations.times(drawn("W", width, ZERO), x))
                past = operations.times(drawn("R", width, dim), before)
                joined[before] = named("gates", each("+", now, past))
            begin, end = multiple(index, cells), multiple(index + 1, cells)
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

    earlier_uses = count()

    def apply(x: Node) -> Node:
        if next(earlier_uses):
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
    sizes = layer_sizes(layerDims, cellShapes)
    return sequential(array_of([make(dim, cellShape=cells) for dim, cells in sizes]))


def layer_sizes(layerDims: Const, cellDims: Const | None) -> list[tuple[Const, Const]]:
    dims, cells = layerDims.items(), (cellDims or layerDims).items()
    if len(dims) != len(cells) or len(dims) > 100:
        raise Unsupported("it needs one cell size for each layer, and at most 100 layers")
    return list(zip(dims, cells, strict=True))
