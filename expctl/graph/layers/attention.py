"""Multi-head attention."""

from pydantic import PositiveInt

from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Init, Initializer
from expctl.graph.layers.feedforward import as_vector
from expctl.graph.symbols import UNKNOWN, Scope, Symbol


@layer()
def attention(
    net: Scope,
    query: Symbol,
    memory: Symbol,
    heads: PositiveInt = 1,
    causal: bool = False,
    dim: PositiveInt | None = None,
    init: Init = "glorot_uniform",
) -> Symbol:
    """attend(query @ Wq, memory @ Wk, memory @ Wv) @ Wo, of size `dim` (default: the query's).

    The query may be on the memory's sequence axis, on another, or on none.
    """
    size = dim or query.dim
    if UNKNOWN not in (size, heads) and size % heads:
        raise Misuse(f"{heads} heads cannot share a size of {size}; give a dim that they divide")

    def project(x: Symbol, part: str, inputs: int) -> Symbol:
        return as_vector(x) @ net.parameter(part, [inputs, size], Initializer(init))

    queries = project(query, "Wq", query.dim)
    keys, values = project(memory, "Wk", memory.dim), project(memory, "Wv", memory.dim)
    return project(queries.apply("attend", keys, values, heads=heads, causal=causal), "Wo", size)
