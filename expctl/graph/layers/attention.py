"""Multi-head attention, and rotary positions."""

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Init, Initializer
from expctl.graph.layers.feedforward import as_vector
from expctl.graph.symbols import UNKNOWN, Scope, Symbol


def _holds_tokens(x: Symbol) -> bool:
    """Whether x is [tokens, size]. A lone vector is more likely meant to be a sequence."""
    return not x.is_sequence and (x.shape is None or len(x.shape) > 1)


@layer(owns=False)
def attend(
    net: Scope,
    query: Symbol,
    keys: Symbol,
    values: Symbol,
    heads: PositiveInt = 1,
    causal: bool = False,
    kv_heads: PositiveInt | None = None,
    window: PositiveInt | None = None,
    dropout: Fraction = 0,
) -> Symbol:
    """The values, weighted by softmax(query · keys / √size) in each head.

    If `keys` is no sequence, all three are [tokens, size]. With `causal`, step t sees steps 0 to t,
    or the last `window` of them. Keys and values have `kv_heads` heads, of which query head h uses
    number h // (heads / kv_heads). In training, `dropout` zeroes a share of the weights.
    """
    op = "attend_tokens" if _holds_tokens(keys) else "attend"
    return query.apply(op, keys, values, heads, causal, kv_heads, window, dropout)


@layer(owns=False)
def rotary(
    net: Scope,
    x: Symbol,
    heads: PositiveInt = 1,
    base: PositiveFloat = 10000,
    positions: PositiveInt | None = None,
) -> Symbol:
    """In each head of size d, elements i and i + d/2 turned by position · base^(−2i/d).

    The position is the step's, or in a [tokens, size] sample that is no sequence, the token's.
    `generate` keeps the context within `positions` steps, as it does for a table of positions.
    """
    if not _holds_tokens(x):
        return x.apply("rotate", x.apply("sequence_position"), heads, base, positions)
    if positions:
        raise Misuse(f"{x.operand}, which is no sequence and so has no use for positions")
    if x.shape is not None and len(x.shape) != 2:
        raise Misuse(f"{x.operand}, neither a sequence nor [tokens, size]")
    return x.apply("rotate", UNKNOWN if x.shape is None else [*range(x.shape[0])], heads, base)


_turned = rotary.body


@layer()
def attention(
    net: Scope,
    query: Symbol,
    memory: Symbol,
    heads: PositiveInt = 1,
    causal: bool = False,
    dim: PositiveInt | None = None,
    init: Init = "glorot_uniform",
    kv_heads: PositiveInt | None = None,
    window: PositiveInt | None = None,
    dropout: Fraction = 0,
    rotary: bool = False,
    scale: float = 1,
) -> Symbol:
    """attend(query @ Wq, memory @ Wk, memory @ Wv) @ Wo, of size `dim` (default: the query's).

    The memory is a sequence or [tokens, size], and the query may be on its axis, on another, or on
    none. With `rotary`, the projected queries and keys are turned by their positions.
    """
    as_read = (lambda x: x) if _holds_tokens(memory) else as_vector
    size = dim or (query.channels if _holds_tokens(memory) else query.dim)
    shared, known = kv_heads or heads, UNKNOWN not in (size, heads, kv_heads)
    if known and size % heads:
        raise Misuse(f"{heads} heads cannot share a size of {size}; give a dim that they divide")
    narrow = size // heads * shared if known else UNKNOWN

    def project(x: Symbol, part: str, outputs: int, inputs: int | None = None) -> Symbol:
        x = as_read(x)
        return x @ net.parameter(part, [inputs or x.channels, outputs], Initializer(init, scale))

    queries = project(query, "Wq", size)
    keys, values = project(memory, "Wk", narrow), project(memory, "Wv", narrow)
    if rotary:
        queries, keys = _turned(net, queries, heads), _turned(net, keys, shared)
    mixed = attend.body(net, queries, keys, values, heads, causal, kv_heads, window, dropout)
    return project(mixed, "Wo", size, size)
