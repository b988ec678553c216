"""Nodes with no inputs."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Misuse, op

Dims = tuple[PositiveInt, ...]


def shape_of(value: Any) -> Shape:
    """The shape of a number or a nested list."""
    try:
        array = np.array(value)
    except ValueError as error:
        raise Misuse("the rows of a nested list must be equally long") from error
    if array.dtype.kind not in "biuf" or not array.size or not np.isfinite(array).all():
        raise Misuse(f"{value!r:.60} is not a number or a nested list of numbers")
    return array.shape


@op(internal=True, source="stream", axis=lambda _inputs, attrs: attrs["axis"] or RECORD)
def input(shape: Dims, axis: str | None = None) -> Shape:
    """The stream of the same name."""
    return shape


@op(internal=True, source="parameter")
def parameter(shape: Dims, learning_rate_multiplier: NonNegativeFloat = 1) -> Shape:
    """A stored value that training changes."""
    return shape


@op(internal=True, source="buffer")
def buffer(shape: Dims) -> Shape:
    """A stored value that has no gradient: running statistics, or a constant from a file."""
    return shape


@op(internal=True, source="constant")
def constant(value: Any) -> Shape:
    """A value that is part of the graph."""
    return shape_of(value)
