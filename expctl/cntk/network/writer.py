"""Names the translated nodes and writes their expressions, with macros where calls allow it."""

import json
import keyword
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from expctl.cntk.network.parameters import parameter
from expctl.cntk.network.tensors import made_by
from expctl.cntk.network.terms import (
    ATOM,
    Alias,
    Call,
    Const,
    Form,
    Frame,
    Label,
    Node,
    Term,
    Unsupported,
    Word,
    apply,
    nodes_in,
)
from expctl.graph.functions import function_names
from expctl.graph.syntax import LITERALS

LONG_LINE = 70
MAX_NESTING = 30


class Names:
    """Hands out identifiers that differ from each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counts: Counter[str] = Counter()

    def claim(self, wish: str, *, numbered: bool = False) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", wish, flags=re.ASCII) or "_"
        stem += "_" * (keyword.iskeyword(stem) or stem in LITERALS)
        while True:
            count = self._counts[stem] = self._counts[stem] + 1
            joint = "_" if stem[-1].isdigit() or not numbered else ""
            name = f"{stem}{joint}{count}" if numbered or count > 1 else stem
            if name not in self.taken:
                self.taken.add(name)
                return name


@dataclass
class Writer:
    """What the scopes of one network share."""

    terms: Mapping[Node, Term]
    names: Names
    """Of the top level. Nodes that have a `name` have claimed it."""
    use_macros: bool
    variables: dict[Const, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """The `vars` section."""
    macros: dict[str, Any] = field(default_factory=dict)
    written: dict[str, Node] = field(default_factory=dict)
    """The top level's lines."""

    def __post_init__(self) -> None:
        self.users: dict[Node, set[Node]] = defaultdict(set)
        self._functions = Names([*function_names(), "node"])
        self._known: dict[str, str] = {}

    def write(self, roots: list[Node]) -> dict[str, str]:
        """The `nodes` section."""
        pending = list(roots)
        reached = set(roots)
        for node in pending:
            for x in nodes_in(self.terms[node]):
                self.users[x].add(node)
                pending += [] if x in reached else [x]
                reached.add(x)
        scope = _Scope(self, self.names)
        lines = scope.write(roots)
        self.written = {name: node for node, name in scope.named.items()}
        return lines

    def macro(self, node: Node, call: Call, depth: int) -> Form | None:
        """A call of a macro that gives the node, if the call's work stands by itself."""
        given = [
            (frame, name, frame.arguments[name])
            for frame in call.frames
            for name in frame.parameters
            if isinstance(frame.arguments.get(name), Node | Const)
        ]
        nodes = {value for _, _, value in given if isinstance(value, Node)}
        if any(frame.unrolled for frame in call.frames) or not self._is_private(node, nodes):
            return None
        scope = _Scope(self, Names(), call, node, depth + 1)
        slots = {}
        for frame, name, value in given:
            key = value if isinstance(value, Node) else (frame, name)
            if key not in scope.arguments:
                scope.arguments[key] = scope.names.claim(name)
                slots[scope.arguments[key]] = value
        # Globs find the parameters of batch_norm by the first two names.
        scope.names.taken |= {"scale", "bias", *self.values}
        lines = scope.write([node])
        used = {name: value for name, value in slots.items() if name in scope.used}
        output = scope.text(node)[0]
        body = {"nodes": lines, "output": output} if lines else output
        key = json.dumps([call.name, list(used), body])
        if key not in self._known:
            self._known[key] = self._functions.claim(call.name)
            self.macros[f"{self._known[key]}({', '.join(used)})"] = body
        return apply(self._known[key], *used.values(), stem=call.name if scope.heavy else None)

    def _is_private(self, output: Node, arguments: set[Node]) -> bool:
        """Whether all that lies between the arguments and the output is used only there."""
        body, pending = {output}, [output]
        for node in pending:
            for x in nodes_in(self.terms[node]):
                if x.name is not None and x not in arguments and x is not output:
                    return False
                if x not in body and x not in arguments:
                    body.add(x)
                    pending.append(x)
        return output not in arguments and all(self.users[x] <= body for x in body - {output})


@dataclass
class _Scope:
    """The top level of the network, or one macro."""

    writer: Writer
    names: Names
    call: Call | None = None
    output: Node | None = None
    depth: int = 0
    arguments: dict[Node | tuple[Frame, str], str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    named: dict[Node, str] = field(default_factory=dict)
    heavy: bool = False
    """Whether it holds a layer."""
    _forms: dict[Node, Term] = field(default_factory=dict)
    _labels: dict[Node, Label] = field(default_factory=dict)
    _texts: dict[Node, tuple[str, int]] = field(default_factory=dict)
    _stems: dict[Node, str | None] = field(default_factory=dict)
    _lines: dict[str, str] = field(default_factory=dict)

    def write(self, roots: list[Node]) -> dict[str, str]:
        order = self._order(roots)
        uses = Counter(x for node in order for x in nodes_in(self._forms[node]))
        for node in order:
            label = self._labels.get(node)
            if node.name is not None and not self.call:
                self.named[node] = node.name
            elif label and uses[node]:
                local = self._is_local(label)
                self.named[node] = self.names.claim(
                    label.name if local else label.path or label.name
                )
        users = {x: node for node in order for x in nodes_in(self._forms[node])}
        for node in order:
            form = self._forms[node]
            self._texts[node] = self._term(form)
            inner = (self._stems.get(x) for x in nodes_in(form) if x not in self.named)
            self._stems[node] = _stem(form) or next(filter(None, inner), None)
            self.heavy |= self._stems[node] is not None
            shared = uses[node] > (node is not self.output)
            if (
                shared
                or (made_by(node, parameter) and uses[node])
                or (node in users and self._deserves_line(node, users[node]))
            ):
                self._name(node)
            if node in self.named and self._texts[node][0] != self.named[node]:
                self._lines[self.named[node]] = self._texts[node][0]
        return self._lines

    def _order(self, roots: list[Node]) -> list[Node]:
        """As they were made, but with a layer's parameters just before the layer."""
        pending = list(roots)
        for node in pending:
            if node not in self._forms and node not in self.arguments:
                self._forms[node] = self._choose(node)
                pending += nodes_in(self._forms[node])
        order: dict[Node, None] = {}
        for node in sorted(self._forms, key=lambda x: x.serial):
            if not made_by(node, parameter) or node in roots or self._is_declared(node):
                inputs = (x for x in nodes_in(self._forms[node]) if x in self._forms)
                order |= dict.fromkeys([*(x for x in inputs if made_by(x, parameter)), node])
        return list(order)

    def _is_declared(self, node: Node) -> bool:
        return node in self._labels and not any(nodes_in(self._forms[node]))

    def _choose(self, node: Node) -> Term:
        """The outermost call that can be a macro, or else the node's own expression."""
        history = node.history
        if node is self.output and self.call:
            history = history[: history.index(self.call)]
        for event in reversed(history):
            if isinstance(event, Label):
                if node not in self._labels or (
                    self._is_local(event) and not self._is_local(self._labels[node])
                ):
                    self._labels[node] = event
            elif self.writer.use_macros and self.depth < MAX_NESTING:
                form = self.writer.macro(node, event, self.depth)
                if form:
                    return form
        return self.writer.terms[node]

    def _is_local(self, label: Label) -> bool:
        return label.frame in (self.call.frames if self.call else (None,))

    def _deserves_line(self, node: Node, user: Node) -> bool:
        """A chain of layers gets a line for each; an activation stays on its layer's line."""
        stem, length = self._stems[node], len(self._texts[node][0])
        form = self._forms[user]
        wraps = _stem(form) is None and len(list(nodes_in(form))) == 1
        if stem and not wraps:
            alone = len(list(nodes_in(form))) == 1
            return not self.call or not alone or length > LONG_LINE // 2
        return length > (3 * LONG_LINE if wraps else LONG_LINE)

    def _name(self, node: Node) -> None:
        if node not in self.named:
            stem = self._stems.get(node) or node.construct.rpartition(".")[2].lower()
            stem = node.attributes["of"].stem if made_by(node, parameter) else stem
            stem = stem if stem.isidentifier() else "x"
            self.named[node] = self.names.claim(
                stem, numbered=stem in ("W", "b") or not made_by(node, parameter)
            )

    def text(self, node: Node) -> tuple[str, int]:
        if node in self.arguments:
            self.used.add(self.arguments[node])
            return self.arguments[node], ATOM
        if node not in self._texts:  # It comes later, as in a loop.
            self._name(node)
        return (self.named[node], ATOM) if node in self.named else self._texts[node]

    def _term(self, term: Term) -> tuple[str, int]:
        """The text, and the precedence of its outermost operator."""
        if isinstance(term, Node):
            return self.text(term)
        if isinstance(term, Const):
            return self._const(term)
        if isinstance(term, Word):
            return term.text, ATOM
        if isinstance(term, Form):
            parts = zip(map(self._term, term.parts), term.needs, strict=True)
            texts = [text if level >= need else f"({text})" for (text, level), need in parts]
            return term.template.format(*texts), term.precedence
        if isinstance(term, list | tuple):
            return f"[{', '.join(self._term(item)[0] for item in term)}]", ATOM
        text = json.dumps(_literal(term), ensure_ascii=False)
        return text, 5 if text.startswith("-") else ATOM

    def _const(self, const: Const) -> tuple[str, int]:
        origin = const.origin
        if origin is None or (const.folds and not self._has_name(const)):
            return self._term(const.value)
        if not isinstance(origin, Alias):
            return self._term(origin)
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
        writer, value = self.writer, var_value(alias.inner)
        if value is None and (self.call or not isinstance(alias.inner.value, int | float)):
            return None
        if alias.inner not in writer.variables:
            name = writer.variables[alias.inner] = writer.names.claim(alias.name)
            if value is None:
                self._lines[name] = self._const(alias.inner)[0]
            else:
                writer.values[name] = value
        name = writer.variables[alias.inner]
        hidden = self.call and (name in self.arguments.values() or name in self.named.values())
        self.names.taken.add(name)
        return None if hidden else name


def var_value(const: Const) -> Any:
    """As YAML, if it is a literal, a config variable, or an array of them."""
    if isinstance(const.origin, Word):
        return const.origin.text
    if const.origin is not None:
        return None
    if not isinstance(const.value, tuple):
        return _literal(const.value)
    items = [var_value(item) for item in const.value]
    return None if None in items else items


def _literal(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise Unsupported(f"{value} cannot be written in an expression")
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        else value
    )


def _stem(term: Term) -> str | None:
    if not isinstance(term, Form):
        return None
    return term.stem or next(filter(None, map(_stem, term.parts)), None)
