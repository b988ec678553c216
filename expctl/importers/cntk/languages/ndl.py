"""An evaluator of the Network Description Language, in which names ignore letter case."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from expctl.core.errors import suggestion
from expctl.importers.cntk.languages.ndl_functions import find_function
from expctl.importers.cntk.languages.preparation import Context, at
from expctl.importers.cntk.library.values import (
    Lazy,
    argument,
    array_of,
    as_text,
    stamped,
    tag,
)
from expctl.importers.cntk.network.parameters import Parameter
from expctl.importers.cntk.network.tensors import made_by, parameter
from expctl.importers.cntk.network.terms import Call, Const, Frame, Label, Node, Unsupported
from expctl.importers.cntk.source import Text

GRAMMAR = r"""
start: _statements
_statements: (assignment | section | macro | call | ";")*
assignment: NAME "=" listed
section: NAME "=" "[" _statements "]"
macro: call "="? block | call "=" call
block: "[" _statements "]" | "{" _statements "}"
call: NAME "(" (_argument ("," _argument)*)? ")"
_argument: listed | keyword
keyword: NAME "=" listed
?listed: operand (":" operand)*
?operand: call
    | NAME -> name
    | NUMBER -> number
    | STRING -> string
    | "(" listed ("," listed)* ")" -> listed
    | "{" listed ("," listed)* "}" -> listed
NAME: /[A-Za-z_][\w.]*/
NUMBER: /[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|\$\w+\$/
STRING: /"[^"\n]*"/
%ignore /#[^\n]*/
%ignore /\s+/
"""

Statement = tuple[Text, Any]


@dataclass
class Script:
    """What all scopes share."""

    context: Context
    seeds: Iterator[int]
    seed_offset: int
    macros: dict[str, Statement] = field(default_factory=dict)
    outermost: Scope | None = None

    def load(self, statements: list[Statement]) -> list[Statement]:
        """Take the macros; give the rest."""
        for text, syntax in statements:
            if syntax.data == "macro":
                self.macros[syntax.children[0].children[0].lower()] = (text, syntax)
        return [(text, s) for text, s in statements if s.data in ("assignment", "call")]

    def give_seed(self, own: Parameter) -> None:
        if own.init:
            own.seed = self.seed_offset + (next(self.seeds) if own.seed is None else own.seed)


@dataclass(eq=False)
class Scope:
    """The network, or one call of a macro."""

    script: Script
    frame: Frame | None = None
    path: str = ""
    names: dict[str, Lazy] = field(default_factory=dict)
    inner: dict[str, Scope] = field(default_factory=dict)
    """For each name that a macro call gave, that call."""

    def define(self, statements: list[Statement]) -> list[Lazy]:
        values = [Lazy(self._statement, *statement) for statement in statements]
        for (_, syntax), value in zip(statements, values, strict=True):
            if syntax.data == "assignment":
                self.names[syntax.children[0].lower()] = value
        return values

    def _statement(self, text: Text, syntax: Any) -> Any:
        if syntax.data == "call":
            return self.evaluate(text, syntax)
        name, expression = str(syntax.children[0]), syntax.children[1]
        value = self.evaluate(text, expression, name)
        if isinstance(value, Node) and expression.data == "call":
            value.history.append(Label(name, self.frame, self.path + name))
        return value.called(name) if isinstance(value, Const) and not self.frame else value

    def find(self, dotted: str) -> Any:
        first, _, rest = dotted.lower().partition(".")
        if dotted.lower() in self.names:
            return self.names[dotted.lower()].get()
        if first in self.names:
            if first not in self.inner:
                self.names[first].get()
            return self.inner[first].find(rest) if first in self.inner else None
        outermost = self.script.outermost
        return outermost.find(dotted) if outermost and outermost is not self else None

    def evaluate(self, text: Text, syntax: Any, name: str = "", *, words: bool = False) -> Any:
        """`name` is what the value will be called. With `words`, an unknown name is a string."""
        context, first = self.script.context, syntax.children[0]
        context.depth += 1
        try:
            with at(text.place_of(syntax), str(first) if syntax.data == "call" else "NDL"):
                context.step()
                if syntax.data == "call":
                    return self._call(text, syntax, name)
                if syntax.data == "listed":
                    items = [self.evaluate(text, part, words=words) for part in syntax.children]
                    return items[0] if len(items) == 1 else array_of(items)
                if syntax.data == "name":
                    return self._named(str(first), words)
                return context.number(first) if syntax.data == "number" else Const(first[1:-1])
        finally:
            context.depth -= 1

    def _named(self, name: str, words: bool) -> Any:
        if name.lower() in ("true", "false"):
            return Const(name.lower() == "true")
        found = self.find(name)
        if found is None and not words:
            raise Unsupported(f"{name} is not defined{suggestion(name, self.names)}")
        return found or Const(name)

    def _call(self, text: Text, syntax: Any, name: str) -> Any:
        callee, *given = syntax.children
        positional = [Lazy(self.evaluate, text, a) for a in given if a.data != "keyword"]
        keywords = {
            str(a.children[0]): Lazy(self._keyword, text, *a.children)
            for a in given
            if a.data == "keyword"
        }
        if callee.lower() in self.script.macros:
            return self._macro(*self.script.macros[callee.lower()], positional, keywords, name)
        place = text.place_of(syntax)
        function = find_function(callee, keywords, self.script.context, place)
        result = function.call(positional, keywords)
        if isinstance(result, Node) and made_by(result, parameter) and result.place is None:
            self.script.give_seed(result.attributes["of"])
        return stamped(result, place, str(callee))

    def _keyword(self, text: Text, key: str, syntax: Any) -> Any:
        takes_word = key.lower() in ("tag", "init", "imagelayout")
        if takes_word and syntax.data == "name" and not self.frame:
            return Const(str(syntax.children[0]))
        return self.evaluate(text, syntax, words=True)

    def _macro(
        self, text: Text, macro: Any, positional: list[Lazy], keywords: dict[str, Lazy], name: str
    ) -> Any:
        (callee, *declared), body = macro.children[0].children, macro.children[1]
        if any(a.data not in ("name", "keyword") for a in declared):
            raise Unsupported("a macro's arguments must be names")
        required = [str(a.children[0]) for a in declared if a.data == "name"]
        if len(positional) != len(required):
            raise Unsupported(f"it takes {len(required)} arguments, not {len(positional)}")
        frame = Frame(tuple(str(a.children[0]) for a in declared))
        inner = Scope(self.script, frame, f"{self.path}{name}_" if name else self.path)
        self.inner[name.lower()] = inner
        given = {
            str(a.children[0]): Lazy(self._keyword, text, *a.children)
            for a in declared
            if a.data == "keyword"
        }
        spelled = {key.lower(): key for key in given}
        given |= {spelled.get(key.lower(), key): value for key, value in keywords.items()}
        for key, value in (given | dict(zip(required, positional, strict=True))).items():
            inner.names[key.lower()] = argument(frame, key, value)
        marked = inner.names.pop("tag", None) if "tag" not in spelled else None
        statements = body.children if body.data == "block" else [body]
        defined = inner.define(self.script.load([(text, s) for s in statements]))
        values = [value.get() for value in defined]
        if not values:
            raise Unsupported("the macro is empty")
        result = inner.names[callee.lower()].get() if callee.lower() in inner.names else values[-1]
        if isinstance(result, Node):
            result.history.append(Call(str(callee), (frame,)))
        tag(result, as_text(marked.get()) if marked else "")
        return result
