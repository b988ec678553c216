"""The text of terms, with constants under the names that are in scope."""

import json
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from expctl.importers.cntk.network.names import Names
from expctl.importers.cntk.network.terms import (
    ATOM,
    Alias,
    Const,
    Form,
    Frame,
    Node,
    Term,
    Unsupported,
    Word,
)


@dataclass
class NetworkVars:
    """The top-level constants that have been written so far."""

    names: Names
    """The names of the top level."""
    known: dict[Const, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """The `vars` section."""


@dataclass
class Printer(ABC):
    variables: NetworkVars
    names: Names
    in_macro: bool = False
    arguments: dict[Node | tuple[Frame, str], str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    """The arguments that have been written."""
    named: dict[Node, str] = field(default_factory=dict)
    lines: dict[str, str] = field(default_factory=dict)

    @abstractmethod
    def text(self, node: Node) -> tuple[str, int]: ...

    def term(self, term: Term) -> tuple[str, int]:
        """The text, and the precedence of its outermost operator."""
        if isinstance(term, Node):
            return self.text(term)
        if isinstance(term, Const):
            return self._const(term)
        if isinstance(term, Word):
            return term.text, ATOM
        if isinstance(term, Form):
            parts = zip(map(self.term, term.parts), term.needs, strict=True)
            texts = [text if level >= need else f"({text})" for (text, level), need in parts]
            return term.template.format(*texts), term.precedence
        if isinstance(term, list | tuple):
            return f"[{', '.join(self.term(item)[0] for item in term)}]", ATOM
        text = json.dumps(_literal(term), ensure_ascii=False)
        return text, 5 if text.startswith("-") else ATOM

    def _const(self, const: Const) -> tuple[str, int]:
        origin = const.origin
        if origin is None or (const.folds and not self._has_name(const)):
            return self.term(const.value)
        if not isinstance(origin, Alias):
            return self.term(origin)
        if origin.frame and (origin.frame, origin.name) in self.arguments:
            self.used.add(self.arguments[origin.frame, origin.name])
            return self.arguments[origin.frame, origin.name], ATOM
        name = None if origin.frame else self._variable(origin)
        return (name, ATOM) if name else self._const(origin.inner)

    def _has_name(self, term: Term) -> bool:
        if isinstance(term, Form):
            return any(map(self._has_name, term.parts))
        if not isinstance(term, Const):
            return isinstance(term, Node | Word)
        if isinstance(term.origin, Alias):
            frame, name = term.origin.frame, term.origin.name
            return not frame or (frame, name) in self.arguments or self._has_name(term.origin.inner)
        parts = term.value if isinstance(term.value, tuple) else ()
        return any(map(self._has_name, [term.origin] if term.origin else parts))

    def _variable(self, alias: Alias) -> str | None:
        """A plain value becomes a var. A formula becomes a node, which macros cannot see."""
        shared, value = self.variables, _var_value(alias.inner)
        if value is None and (self.in_macro or not isinstance(alias.inner.value, int | float)):
            return None
        if alias.inner not in shared.known:
            name = shared.known[alias.inner] = shared.names.claim(alias.name)
            if value is None:
                self.lines[name] = self._const(alias.inner)[0]
            else:
                shared.values[name] = value
        name = shared.known[alias.inner]
        hidden = self.in_macro and (name in self.arguments.values() or name in self.named.values())
        self.names.taken.add(name)
        return None if hidden else name


def _var_value(const: Const) -> Any:
    """The constant as YAML, if it is a literal, a config variable, or an array of them."""
    if isinstance(const.origin, Word):
        return const.origin.text
    if const.origin is not None:
        return None
    if not isinstance(const.value, tuple):
        return _literal(const.value)
    items = [_var_value(item) for item in const.value]
    return None if None in items else items


def _literal(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise Unsupported(f"{value} cannot be written in an expression")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value
