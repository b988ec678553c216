"""Ops that look at the other records of the minibatch: on several ranks, of the rank's share."""

from collections.abc import Sequence

from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Misuse, Operand, op
from expctl.graph.traits import NOT_NEGATIVE


def _of_records(inputs: Sequence[Operand], _attrs: object) -> str:
    for x in inputs[:2]:
        if x.axis != RECORD:
            hint = "; reduce it, as with sequence_mean" if x.is_sequence else ""
            raise Misuse(f"{x.label} must have one value for each record{hint}")
    if any(x.axis for x in inputs[2:]):
        raise Misuse(f"{inputs[2].label} must not depend on the data")
    return RECORD


@op(axis=_of_records, whole_minibatch=True, training_only=True)
def partner(x: Operand) -> Shape:
    """In training, x of another record of the minibatch, the same one in every call; else x."""
    return x.shape


@op(internal=True, axis=_of_records, whole_minibatch=True, direction="lower", bounds=NOT_NEGATIVE)
def contrastive(a: Operand, b: Operand, temperature: Operand) -> Shape:
    """−log of the softmax over the minibatch's b of cosine(a, b) / temperature, at its own b."""
    if a.shape != b.shape or a.dim < 2:
        raise Misuse(f"{a} and {b}; both must be vectors of one size")
    if temperature.dim != 1:
        raise Misuse(f"{temperature}, not one number")
    return ()
