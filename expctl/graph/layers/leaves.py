"""Parameters and constants."""

from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath, OneOrMore
from expctl.graph.functions import Misuse, Operand, broadcast, layer
from expctl.graph.initializers import Init, Initializer, read_array
from expctl.graph.ops.leaves import shape_of
from expctl.graph.symbols import UNKNOWN, Scope, Symbol


@layer(owns=False)
def parameter(
    net: Scope,
    shape: OneOrMore[PositiveInt],
    init: Init | None = None,
    scale: float = 1,
    value: Any = None,
    file: FilePath | None = None,
    learning_rate_multiplier: NonNegativeFloat = 1,
) -> Symbol:
    """A value that training changes, starting from `init`, `value` or `file`, times `scale`.

    The default `init` is glorot_uniform, or uniform (±0.05) for a vector.
    """
    if sum(given is not None for given in (init, value, file)) > 1:
        raise Misuse("give only one of init, value and file")
    if value is None and file is None:
        init = init or ("uniform" if shape is UNKNOWN or len(shape) < 2 else "glorot_uniform")
    if value is not None and UNKNOWN not in (shape, value):
        wanted, given = Operand("the shape", shape), Operand("the value", shape_of(value))
        if broadcast(wanted, given) != shape:
            raise Misuse(f"{wanted} but {given}")
    initial = Initializer(init, scale, value, file)
    return net.stored(
        "parameter", None, initial, shape=shape, learning_rate_multiplier=learning_rate_multiplier
    )


@layer(owns=False)
def constant(net: Scope, value: Any = None, file: FilePath | None = None) -> Symbol:
    """A number, a nested list, or the array in a `.npy` or text file, which the model keeps."""
    if (value is None) == (file is None):
        raise Misuse("give either a value or a file")
    if file is None:
        return net.op("constant", value)
    try:
        # An earlier command may be going to make the file.
        shape = read_array(file).shape if Path(file).exists() else UNKNOWN
    except ExpctlError as error:
        raise Misuse(str(error)) from error
    return net.stored("buffer", None, Initializer(file=file), shape=shape)
