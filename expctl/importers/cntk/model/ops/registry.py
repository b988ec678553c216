"""The table of converters, and what each is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from expctl.importers.cntk.model.assembly import Assembly, Unsupported, Value
from expctl.importers.cntk.model.network import Function, Network
from expctl.importers.cntk.model.wire import Axis

ALL_AXES = 2**31 - 2
"""The index that stands for all axes of a sample."""
END_AXIS = 2**31 - 4
"""The index that stands for the place before a sample's first axis."""


@dataclass(frozen=True)
class Call:
    """One function of the CNTK network, as it is being converted."""

    net: Assembly
    function: Function
    network: Network
    value: Callable[[str], Value]
    """What a uid has become."""
    new_name: Callable[[str], str]

    def __getitem__(self, attribute: str) -> Any:
        return self.function.attrs[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.function.attrs.get(attribute, default)

    def each(self, attribute: str, default: Any = None) -> list[Any]:
        """An attribute that is either single, or a list under a name that ends in Vec."""
        return list(self.get(f"{attribute}Vec") or [self.get(attribute, default)])


def position(axis: Any, rank: int) -> int:
    """An axis of the sample, counted from the first. It is negative if it adds axes."""
    if not isinstance(axis, Axis):
        raise TypeError(axis)
    if axis.index > 2**30:
        raise Unsupported("it works across the samples of a minibatch or sequence")
    return -1 - axis.index if axis.index < 0 else rank - 1 - axis.index


Converter = TypeVar("Converter", bound=Callable[..., Value])
CONVERTERS: dict[str, Callable[..., Value]] = {}


def converts(*ops: str) -> Callable[[Converter], Converter]:
    """Register a function of the `Call` and the operands, in the file's order."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return register
