"""Ops along a sequence axis."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, StrictBool

from expctl.core.options import OneOrMore
from expctl.core.streams import Shape
from expctl.graph.functions import (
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
StepPadding = StrictBool | Literal["causal"] | Annotated[int, Field(ge=0, le=1_000_000)]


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


def padded_by(size: int, dilation: int, pad: StepPadding) -> int:
    """By how many steps the windows at stride 1 outnumber a sequence's own."""
    return 0 if pad is True or isinstance(pad, str) else 2 * pad - (size - 1) * dilation


def _windowed(inputs: Inputs, attrs: Mapping[str, Any]) -> str:
    """Windows that are equally many in every sequence share an axis, also with slices."""
    axis = sequence_axis(inputs[0])
    size, stride, dilation, pad = (
        1 if attrs[key] is UNKNOWN else attrs[key] for key in ("size", "stride", "dilation", "pad")
    )
    more = padded_by(size, dilation, pad)
    return axis + (f"{more:+}" if more else "") + (f"/{stride}" if stride > 1 else "")


@op(
    internal=True,
    axis=_windowed,
    whole_sequence=True,
    causal=lambda attrs: (attrs["pad"], attrs["stride"]) == ("causal", 1),
)
def sequence_windows(
    x: Operand, size: Steps, stride: Steps = 1, dilation: Steps = 1, pad: StepPadding = False
) -> Shape:
    """The steps that a kernel covers at each of its places in a sequence, on a new first axis."""
    if size * dilation > 2**30:
        raise Misuse(f"the kernel covers more than {2**30:,} steps")
    return (size, *x.shape)
