"""Sums of products: Einstein's summation with the reading of its equations, and low-rank terms."""

import re
from collections import Counter
from collections.abc import Sequence
from math import prod
from string import ascii_lowercase

from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, op
from expctl.graph.symbols import Scope, Symbol

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
LEADING = "yz"
"""Letters that `spelled_out` never uses, for a backend's axes of records and steps."""


def spelled_out(equation: str, operands: Sequence[Operand]) -> tuple[list[str], str]:
    """Each operand's term and the result's, with a small letter for every axis."""
    left, arrow, right = "".join(equation.split()).partition("->")
    written = left.split(",")
    if not all(map(_TERM.fullmatch, [*written, right])):
        raise Misuse(f"{equation!r} is no equation such as 'qd,kd->qk'")
    if len(written) != len(operands):
        raise Misuse(f"{equation!r} is for {len(written)} operands, not {len(operands)}")
    terms = [_filled(term, x) for term, x in zip(written, operands, strict=True)]
    counts = Counter("".join(terms))
    unnamed = "".join(sorted(filter(str.isdigit, counts), reverse=True))
    once = "".join(sorted(letter for letter in counts if letter.isalpha() and counts[letter] == 1))
    result = (right if arrow else f"...{once}").replace("...", unnamed)
    if len(set(result)) < len(result) or not set(unnamed) <= set(result) <= counts.keys():
        raise Misuse(
            f"the result of {equation!r} can name each axis of the operands once, and needs "
            "their ... if they have one"
        )
    sizes: dict[str, tuple[int, Operand]] = {}
    for term, x in zip(terms, operands, strict=True):
        for letter, size in zip(term, x.shape, strict=True):
            other_size, other = sizes.setdefault(letter, (size, x))
            if other_size != size:
                axis = letter if letter.isalpha() else "..."
                raise Misuse(f"{other} and {x}, so {axis} is both {other_size} and {size}")
    small = str.maketrans(dict(zip(counts, ascii_lowercase, strict=False)))
    return [term.translate(small) for term in terms], result.translate(small)


def _filled(term: str, x: Operand) -> str:
    """The term with a digit for each axis that `...` stands for, counted from the last."""
    spare = len(x.shape) - len(term.replace("...", ""))
    if spare < 0 or (spare and "..." not in term):
        raise Misuse(f"{x}, which does not have the axes {term!r}")
    return term.replace("...", "".join(map(str, reversed(range(spare)))))


def _cost(inputs: Sequence[Shape], result: Shape) -> int:
    """Exact for a product of two matrices."""
    return max(round((prod(map(prod, inputs)) / prod(result)) ** (1 / len(inputs))), 1)


@op(internal=True, cost=_cost)
def einsum(xs: list[Operand], equation: str) -> Shape:
    """The sum of products that the equation describes, within a sample."""
    terms, result = spelled_out(equation, xs)
    sizes = dict(zip("".join(terms), (size for x in xs for size in x.shape), strict=True))
    return tuple(sizes[letter] for letter in result)


@op(internal=True)
def low_rank_sum(_net: Scope, weight: Symbol, a: Symbol, b: Symbol, scale: float) -> Symbol:
    """weight + scale · a @ b."""
    return weight + a @ (b * scale)


@op(internal=True)
def low_rank_product(
    _net: Scope, x: Symbol, weight: Symbol, a: Symbol, b: Symbol, scale: float
) -> Symbol:
    """x @ low_rank_sum(weight, a, b, scale), by way of thin products."""
    return x @ weight + (x @ a) @ (b * scale)
