"""Recurrent layers. Each expands into the loop that a user could write with `past_value`."""

from dataclasses import dataclass
from typing import Any

from pydantic import PositiveInt

from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Init, Initializer
from expctl.graph.layers.feedforward import Activation, as_vector
from expctl.graph.symbols import UNKNOWN, Scope, Symbol


@dataclass(frozen=True)
class _Cell:
    """What the three cells share: their parameters, their gates and the delayed state."""

    net: Scope
    dim: int
    reverse: bool

    def weights(
        self, x: Symbol, gates: int, init: Init, given: tuple[Symbol | None, ...]
    ) -> list[Symbol]:
        width = UNKNOWN if self.dim is UNKNOWN else gates * self.dim
        shapes = {"W": (x.dim, width), "R": (self.dim, width), "b": (width,)}
        weights = []
        for (part, shape), symbol in zip(shapes.items(), given, strict=True):
            if symbol and UNKNOWN not in shape and symbol.shape not in (None, shape):
                raise Misuse(
                    f"{part} must be {list(shape)} but {symbol} is {list(symbol.shape or ())}"
                )
            initial = Initializer("zeros" if part == "b" else init)
            weights.append(symbol or self.net.parameter(part, shape, initial))
        return weights

    def state(self, initial: Any) -> Symbol:
        delay = "future_value" if self.reverse else "past_value"
        return self.net.open_delay(delay, 0 if initial is None else initial, 1, [self.dim])

    def split(self, joined: Symbol, gates: int) -> list[Symbol]:
        if self.dim is UNKNOWN:
            return [joined] * gates
        return [joined[i * self.dim : (i + 1) * self.dim] for i in range(gates)]


@layer()
def rnn(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    reverse: bool = False,
    activation: Activation = "tanh",
    W: Symbol | None = None,
    R: Symbol | None = None,
    b: Symbol | None = None,
    initial: Symbol | None = None,
    init: Init = "glorot_uniform",
) -> Symbol:
    """h = tanh(x @ W + b + h₋₁ @ R), from `initial` or zeros."""
    cell = _Cell(net, dim, reverse)
    W, R, b = cell.weights(x, 1, init, (W, R, b))
    before = cell.state(initial)
    h = (as_vector(x) @ W + b + before @ R).apply(activation)
    net.close_delay(before, h)
    return h


@layer()
def gru(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    reverse: bool = False,
    W: Symbol | None = None,
    R: Symbol | None = None,
    b: Symbol | None = None,
    initial: Symbol | None = None,
    init: Init = "glorot_uniform",
) -> Symbol:
    """A gated recurrent unit, with its gates in the order reset, update, candidate.

    The reset gate scales the candidate's part of h₋₁ @ R, and h = update · h₋₁ + (1 − update) ·
    candidate.
    """
    cell = _Cell(net, dim, reverse)
    W, R, b = cell.weights(x, 3, init, (W, R, b))
    before = cell.state(initial)
    now, past = cell.split(as_vector(x) @ W + b, 3), cell.split(before @ R, 3)
    reset, update = ((now[i] + past[i]).apply("sigmoid") for i in (0, 1))
    candidate = (now[2] + reset * past[2]).apply("tanh")
    h = candidate + update * (before - candidate)
    net.close_delay(before, h)
    return h


@layer()
def lstm(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    reverse: bool = False,
    W: Symbol | None = None,
    R: Symbol | None = None,
    b: Symbol | None = None,
    initial: Symbol | None = None,
    initial_cell: Symbol | None = None,
    init: Init = "glorot_uniform",
) -> Symbol:
    """Long short-term memory, with its gates in the order input, forget, cell, output.

    It starts from `initial` or zeros; so does its cell, unless `initial_cell` is given.
    """
    cell = _Cell(net, dim, reverse)
    W, R, b = cell.weights(x, 4, init, (W, R, b))
    before, cell_before = cell.state(initial), cell.state(initial_cell or initial)
    enter, forget, candidate, leave = cell.split(as_vector(x) @ W + b + before @ R, 4)
    c = forget.apply("sigmoid") * cell_before + enter.apply("sigmoid") * candidate.apply("tanh")
    h = leave.apply("sigmoid") * c.apply("tanh")
    net.close_delay(before, h)
    net.close_delay(cell_before, c)
    return h
