"""Ops along a sequence axis."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from expctl.core.options import OneOrMore
from expctl.core.streams import Shape
from expctl.graph.functions import (
    RECORD,
    Misuse,
    Operand,
    broadcast,
    common_axis,
    op,
    per_record,
    sequence_axis,
)
from expctl.graph.symbols import UNKNOWN
from expctl.graph.traits import NOT_NEGATIVE

Inputs = Sequence[Operand]
Steps = Annotated[int, Field(ge=1, le=1_000_000)]
Bound = Annotated[int, Field(ge=-(2**30), le=2**30)]


def _same(inputs: Inputs, _attrs: object) -> str:
    return sequence_axis(inputs[0])


def _delayed(inputs: Inputs, _attrs: object) -> str:
    if inputs[1].is_sequence:
        raise Misuse(f"the initial value {inputs[1].label} is a sequence; take its first or last")
    return sequence_axis(inputs[0])


def _delay_shape(x: Operand, initial: Operand, shape: Shape | None) -> Shape:
    if shape not in (None, x.shape):
        raise Misuse(f"{x}, not {list(shape or ())}")
    if broadcast(x, initial) != x.shape:
        raise Misuse(f"{x} but {initial}")
    return x.shape


@op(axis=_delayed, delay="past")
def past_value(
    x: Operand,
    steps: Steps = 1,
    initial: Operand = 0,  # type: ignore[assignment]
    shape: OneOrMore[PositiveInt] | None = None,
) -> Shape:
    """x as it was some steps before, and `initial` before the start. May close a loop."""
    return _delay_shape(x, initial, shape)


@op(axis=_delayed, delay="future")
def future_value(
    x: Operand,
    steps: Steps = 1,
    initial: Operand = 0,  # type: ignore[assignment]
    shape: OneOrMore[PositiveInt] | None = None,
) -> Shape:
    """x as it will be some steps later, and `initial` after the end. May close a loop."""
    return _delay_shape(x, initial, shape)


@op(axis=_same, axis_input="x", bounds=NOT_NEGATIVE)
def is_first(x: Operand) -> Shape:
    """1 at a sequence's first step, else 0."""
    return ()


@op(axis=_same, axis_input="x", bounds=NOT_NEGATIVE)
def is_last(x: Operand) -> Shape:
    """1 at a sequence's last step, else 0."""
    return ()


@op(axis=_same, axis_input="x")
def sequence_position(x: Operand) -> Shape:
    """Each step's number in its sequence, from 0."""
    return ()


@op(axis=per_record, whole_sequence=True, elements="moved")
def first(x: Operand) -> Shape:
    """A sequence's first step."""
    return x.shape


@op(axis=per_record, whole_sequence=True, elements="moved")
def last(x: Operand) -> Shape:
    """A sequence's last step."""
    return x.shape


@op(axis=per_record, whole_sequence=True, elements="summed")
def sequence_sum(x: Operand) -> Shape:
    """The sum over a sequence."""
    return x.shape


@op(axis=per_record, whole_sequence=True, elements="averaged")
def sequence_mean(x: Operand) -> Shape:
    """The mean over a sequence."""
    return x.shape


@op(axis=per_record, whole_sequence=True, elements="averaged")
def sequence_max(x: Operand) -> Shape:
    """Each element's largest value over a sequence."""
    return x.shape


@op(axis=_same, whole_sequence=True)
def sequence_softmax(x: Operand) -> Shape:
    """Softmax over the steps of a sequence, for each element."""
    return x.shape


@op(axis=_same, whole_sequence=True, elements="moved")
def sequence_reverse(x: Operand) -> Shape:
    """The steps in reverse order."""
    return x.shape


def _sliced(inputs: Inputs, attrs: Mapping[str, Any]) -> str:
    axis = sequence_axis(inputs[0])
    begin, end = (1 if attrs[key] is UNKNOWN else attrs[key] for key in ("begin", "end"))
    if begin >= 0 and (end is None or end < 0):
        dropped = begin - (end or 0)
        return f"{axis}-{dropped}" if dropped else axis
    return f"{axis}[{begin}:{'' if end is None else end}]"


@op(axis=_sliced, whole_sequence=True, elements="moved")
def sequence_slice(x: Operand, begin: Bound, end: Bound | None = None) -> Shape:
    """Steps begin to end, as Python slices. Slices that drop equally many steps share an axis."""
    if end is not None and end <= begin and (end == 0 or (begin < 0) == (end < 0)):
        raise Misuse(f"steps {begin} to {end} are none; leave out end to go to the last step")
    return x.shape


def _broadcast(inputs: Inputs, _attrs: object) -> str | None:
    sequence_axis(inputs[1])
    return common_axis(inputs)


@op(axis=_broadcast, axis_input="sequence")
def broadcast_as(x: Operand, sequence: Operand) -> Shape:
    """x at every step of a sequence."""
    return x.shape


def _condition(condition: Operand) -> None:
    if condition.dim != 1:
        raise Misuse(f"{condition}, not one number per step")


def _gathered(inputs: Inputs, attrs: object) -> str:
    return f"{_broadcast(inputs, attrs)} where {inputs[1].name}"


@op(axis=_gathered, whole_sequence=True)
def sequence_gather(x: Operand, condition: Operand) -> Shape:
    """The steps at which the condition is not 0. Gathers by one named condition share an axis."""
    _condition(condition)
    return x.shape


def _scattered(inputs: Inputs, _attrs: object) -> str:
    sequence_axis(inputs[0])
    return sequence_axis(inputs[1])


@op(axis=_scattered, whole_sequence=True)
def sequence_scatter(x: Operand, condition: Operand) -> Shape:
    """The steps of x, in turn, where the condition is not 0; zeros elsewhere."""
    _condition(condition)
    return x.shape


def _attending(inputs: Inputs, attrs: Mapping[str, Any]) -> str:
    query, keys, values = inputs
    if sequence_axis(keys) != sequence_axis(values):
        common_axis([keys, values])
    if attrs["causal"]:
        sequence_axis(query)
    return query.axis or RECORD


@op(axis=_attending, whole_inputs=("keys", "values"), pairs_steps=True, guess=itemgetter(2))
def attend(
    query: Operand, keys: Operand, values: Operand, heads: PositiveInt = 1, causal: bool = False
) -> Shape:
    """The values of a sequence, weighted by softmax(query · keys / √size) in each head.

    With `causal`, step t of the query sees steps 0 to t only.
    """
    if len(query.shape) != 1 or keys.shape != query.shape:
        raise Misuse(f"{query} and {keys}; both must be vectors of one size")
    for x in (query, values):
        if len(x.shape) != 1 or x.dim % heads:
            raise Misuse(f"{x}, not a vector that {heads} heads can share")
    return values.shape
