"""Attention over the steps of a sequence or the tokens of a sample, and rotary positions."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.core.streams import Shape
from expctl.graph.functions import RECORD, Misuse, Operand, common_axis, op, sequence_axis
from expctl.graph.symbols import Scope, Symbol

_UNSEEN = -1e30


def _attended_size(
    parts: Sequence[Operand], heads: int, kv_heads: int | None, causal: bool, window: int | None
) -> int:
    """The last axis of the result, if those of the query, the keys and the values fit."""
    (query, keys, values), shared = parts, kv_heads or heads
    if window and not causal:
        raise Misuse("a window needs causal=true")
    if heads % shared:
        raise Misuse(f"{heads} heads cannot share {shared} kv_heads equally")
    for x, count in ((query, heads), (values, shared)):
        if x.shape[-1] % count:
            raise Misuse(f"{x}, not a vector that {count} heads can share")
    if keys.shape[-1] != (size := query.shape[-1] // heads * shared):
        raise Misuse(f"{query} and {keys}; for {shared} of {heads} heads the keys' size is {size}")
    return values.shape[-1] // shared * heads


def _attending(inputs: Sequence[Operand], attrs: Mapping[str, Any]) -> str:
    query, keys, values = inputs
    if sequence_axis(keys) != sequence_axis(values):
        common_axis([keys, values])
    if attrs["causal"]:
        sequence_axis(query)
    return query.axis or RECORD


@op(
    internal=True,
    axis=_attending,
    whole_inputs=("keys", "values"),
    causal=lambda attrs: attrs["causal"] is True,
    training_rates=("dropout",),
    pairs_steps=True,
    guess=lambda shapes: shapes[2],
)
def attend(
    query: Operand,
    keys: Operand,
    values: Operand,
    heads: PositiveInt = 1,
    causal: bool = False,
    kv_heads: PositiveInt | None = None,
    window: PositiveInt | None = None,
    dropout: Fraction = 0,
) -> Shape:
    """The values of a sequence, weighted by softmax(query · keys / √size) in each head."""
    for x in (query, keys, values):
        if len(x.shape) != 1:
            raise Misuse(f"{x}, but over a sequence the query, keys and values must be vectors")
    return (_attended_size((query, keys, values), heads, kv_heads, causal, window),)


@op(internal=True, training_rates=("dropout",), guess=lambda shapes: shapes[0])
def attend_tokens(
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
    """`attend` within a sample, whose first axis takes the place of the steps."""
    q, k, v = parts = [x.operand for x in (query, keys, values)]
    if len(k.shape) != 2 or k.shape[:-1] != v.shape[:-1] or len(q.shape) not in (1, 2):
        raise Misuse(f"{q}, {k} and {v}; with keys that are no sequence, each is [tokens, size]")
    size, shared = _attended_size(parts, heads, kv_heads, causal, window), kv_heads or heads
    queries, tokens, width = q.dim // q.shape[-1], k.shape[0], q.shape[-1] // heads
    query = (query / sqrt(width)).apply("reshape", (queries, shared, -1, width))
    keys, values = (x.apply("reshape", (tokens, shared, -1)) for x in (keys, values))
    scores = net.op("einsum", [query, keys], "qhgd,khd->hgqk")
    if causal:
        if queries > tokens or len(q.shape) == 1:
            raise Misuse(f"{q} but {k}; with causal=true, each query needs a token of its own")
        back = net.symbol([[t] for t in range(queries)]) - list(range(tokens))
        scores += ((back < 0) + (back >= (window or tokens))) * _UNSEEN
    weights = scores.apply("softmax")
    if dropout:
        weights = weights.apply("dropout", dropout)
    mixed = net.op("einsum", [weights, values], "hgqk,khd->qhgd")
    return mixed.apply("reshape", (*q.shape[:-1], size))


@op(internal=True, guess=lambda shapes: shapes[0])
def rotate(
    net: Scope,
    x: Symbol,
    position: Symbol,
    heads: PositiveInt = 1,
    base: PositiveFloat = 10000,
    positions: PositiveInt | None = None,
) -> Symbol:
    """`rotary`, for vectors whose positions are given."""
    given = x.operand
    if not given.shape or x.channels % (2 * heads):
        raise Misuse(f"{given}, which {heads} heads of an even size cannot share")
    half = x.channels // heads // 2
    angle = position.apply("reshape", (*position.operand.shape, 1, 1, 1)) * [
        base ** (-i / half) for i in range(half)
    ]
    halves = x.apply("reshape", (*given.shape[:-1], heads, 2, half))
    swapped = halves.apply("pick", (1, 0), -2)
    turned = halves * angle.apply("cos") + swapped * (angle.apply("sin") * [[-1], [1]])
    return turned.apply("reshape", given.shape)
