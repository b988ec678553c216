"""The keys of a stream that all formats, or several, have."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    Field,
    PositiveInt,
    StrictBool,
    StrictStr,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from expctl.core.options import FilePath, OneOrMore, Options
from expctl.core.streams import DEFAULT_AXIS, MAX_ELEMENTS, Shape


def _addressable(shape: Shape) -> Shape:
    elements = 1
    for size in shape:
        if (elements := elements * size) > MAX_ELEMENTS:
            raise ValueError(f"a sample holds at most {MAX_ELEMENTS} elements")
    return shape


def one_error(expected: str) -> WrapValidator:
    """For a key that takes several types: one message, and not one for each."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f"give {expected}") from None

    return WrapValidator(validate)


AxisName = Annotated[StrictStr, Field(pattern=r"^[^\W\d]\w*$")]


class StreamKeys(Options):
    """What every stream has."""

    shape: Annotated[OneOrMore[PositiveInt], AfterValidator(_addressable)] | None = None
    """Of one sample; a flat record is reshaped row-major. Default: learned from the data."""
    sparse: bool = False
    """Keep only a sample's non-zero entries."""
    sequence: Annotated[StrictBool | AxisName, one_error("true, false or an axis name")] = False
    """True if a record holds a sequence of samples; an axis name where streams differ in length."""

    @property
    def axis(self) -> str | None:
        if isinstance(self.sequence, str):
            return self.sequence
        return DEFAULT_AXIS if self.sequence else None


class AliasKeys(StreamKeys):
    alias: Annotated[str, Field(min_length=1)] | None = None
    """The stream's name in the file. Default: its own."""


class ClassKeys(StreamKeys):
    categorical: bool = False
    """Each sample is a label or class number, and becomes one-hot. Classes are in sorted order."""
    label_mapping_file: FilePath | None = None
    """Lists the classes or words in their order, one to a line."""


class ArrayKeys(AliasKeys, ClassKeys):
    """A stream that is a named array of numbers or labels."""
