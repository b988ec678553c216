"""What an encoder is given to write itself into an ONNX file."""

from collections.abc import Mapping
from typing import Any, Protocol

from expctl.core.streams import Shape

NO_TIME = -(2**63)
"""An empty date, as NumPy and pandas store NaT."""


class RawInputs(Protocol):
    """Tensors go by their names. Each has the leading axes of the stream: batch, and maybe time."""

    def __call__(self, op: str, /, *inputs: Any, **attrs: Any) -> str:
        """The result of an ONNX op. An input is a tensor, or whole numbers or floats."""
        ...

    def numbers(self, name: str, shape: Shape = ()) -> str:
        """A float32 input of the file. An empty cell is NaN."""
        ...

    def text(self, name: str) -> str:
        """A string input of the file. An empty cell is ''."""
        ...

    def seconds(self, name: str) -> str:
        """An int64 input of the file: a date as seconds since 1970. An empty cell is `NO_TIME`."""
        ...

    def to_float(self, values: str) -> str: ...

    def places(self, text: str, known: Mapping[str, int], default: int) -> str:
        """The number that `known` has for each text."""
        ...

    def one_hot(self, places: str, size: int) -> str:
        """A new last axis, with a 1 at each place. A negative place is all zeros."""
        ...

    def shaped(self, values: str, shape: Shape) -> str:
        """Each sample in this shape."""
        ...

    def refuse(self, marks: str) -> None:
        """Answer NaN for each record with a true mark, since a reader would call it malformed."""
        ...
