"""Expressions have Python's syntax. They are parsed here, and never executed."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from expctl.graph.functions import Misuse, is_delay

MAX_LENGTH = 1_000_000
LITERALS = {"true": True, "false": False, "null": None}


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise Misuse(f"longer than {MAX_LENGTH:,} characters; put values in a file")
    if not text.strip():
        raise Misuse("the expression is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            expression = ast.parse(f"({text}\n)", mode="eval").body
        # Only a tuple begins at the bracket above, unless the text closed that bracket.
        first = (expression.lineno, expression.col_offset) == (1, 0)
        if first and not isinstance(expression, ast.Tuple | ast.GeneratorExp):
            raise SyntaxError("unmatched ')'")
    except (SyntaxError, ValueError) as error:
        reason = str(getattr(error, "msg", error))
        if "never closed" in reason:
            reason += " (inside {...}, YAML cuts at commas: add quotes)"
        raise Misuse(f"{text:.80}: {reason}") from error
    except (RecursionError, MemoryError) as error:
        raise Misuse("the expression is nested too deeply") from error
    return expression


@lru_cache(maxsize=4096)
def show(expression: ast.expr, width: int = 120) -> str:
    """The expression as text, cut to a width."""
    try:
        text = ast.unparse(expression)
    except (RecursionError, ValueError):
        text = "..."
    return text if len(text) <= width else f"{text[: width - 3]}..."


@lru_cache(maxsize=4096)
def names_in(expression: ast.expr, *, delayed: bool = True) -> tuple[str, ...]:
    """The names that an expression mentions; without `delayed`, not those that a delay reads."""
    names = []
    pending: list[ast.AST] = [expression]
    while pending:
        part = pending.pop()
        children = list(ast.iter_child_nodes(part))
        if isinstance(part, ast.Name):
            names.append(part.id)
        elif isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
            skips_first = not delayed and is_delay(part.func.id)
            children = [*(part.args[1:] if skips_first else part.args), *part.keywords]
        pending.extend(reversed(children))
    return tuple(dict.fromkeys(names))


@lru_cache(maxsize=4096)
def has_call(expression: ast.expr) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(expression))


def calls_in(*expressions: ast.expr) -> Iterator[str]:
    """The name in each call that does not hang on an `if`."""
    pending: list[ast.AST] = [*expressions]
    while pending:
        part = pending.pop()
        if isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
            yield part.func.id
        pending.extend(() if isinstance(part, ast.IfExp) else ast.iter_child_nodes(part))


def dotted_name(expression: ast.expr) -> str | None:
    """`a.b.c` as text, or None for any other expression."""
    parts = []
    while isinstance(expression, ast.Attribute):
        parts.append(expression.attr)
        expression = expression.value
    return ".".join([expression.id, *parts[::-1]]) if isinstance(expression, ast.Name) else None


@dataclass(frozen=True)
class Header:
    """A macro's `name(a, b=1)`."""

    name: str
    arguments: tuple[str, ...]
    defaults: dict[str, ast.expr]


def parse_header(text: str) -> Header:
    call = parse(text)
    if not (
        isinstance(call, ast.Call)
        and isinstance(call.func, ast.Name)
        and all(isinstance(argument, ast.Name) for argument in call.args)
        and all(keyword.arg for keyword in call.keywords)
    ):
        raise Misuse("a macro's name reads like block(x, dim) or block(x, dim=10)")
    defaults = {str(keyword.arg): keyword.value for keyword in call.keywords}
    arguments = (*map(ast.unparse, call.args), *(str(keyword.arg) for keyword in call.keywords))
    if len(set(arguments)) < len(arguments):
        raise Misuse("two arguments have one name")
    return Header(call.func.id, arguments, defaults)
