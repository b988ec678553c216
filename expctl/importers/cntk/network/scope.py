"""Which nodes of the top level or of one macro get a line, and under what name."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from expctl.importers.cntk.network.expressions import Printer
from expctl.importers.cntk.network.tensors import made_by, parameter
from expctl.importers.cntk.network.terms import ATOM, Call, Form, Label, Node, Term, nodes_in

LONG_LINE = 70


@dataclass(kw_only=True)
class Scope(Printer):
    form_of: Callable[[Node, Call | None], Term | None]
    """A node as the call of a macro, if it can be one; with no call, as its own expression."""
    call: Call | None = None
    output: Node | None = None
    _forms: dict[Node, Term] = field(default_factory=dict)
    _labels: dict[Node, Label] = field(default_factory=dict)
    _texts: dict[Node, tuple[str, int]] = field(default_factory=dict)
    _stems: dict[Node, str | None] = field(default_factory=dict)

    @property
    def has_layer(self) -> bool:
        return any(self._stems.values())

    def write(self, roots: list[Node]) -> dict[str, str]:
        order = self._order(roots)
        edges = [(x, node) for node in order for x in nodes_in(self._forms[node])]
        uses, users = Counter(x for x, _ in edges), dict(edges)
        for node in order:
            label = self._labels.get(node)
            if node.name is not None and not self.call:
                self.named[node] = node.name
            elif label and uses[node]:
                wish = label.name if self._is_local(label) else label.path or label.name
                self.named[node] = self.names.claim(wish)
        for node in order:
            form = self._forms[node]
            self._texts[node] = self.term(form)
            inner = (self._stems.get(x) for x in nodes_in(form) if x not in self.named)
            self._stems[node] = _stem(form) or next(filter(None, inner), None)
            shared = uses[node] > (node is not self.output)
            if shared or (node in users and self._deserves_line(node, users[node])):
                self._name(node)
            if node in self.named and self._texts[node][0] != self.named[node]:
                self.lines[self.named[node]] = self._texts[node][0]
        return self.lines

    def _order(self, roots: list[Node]) -> list[Node]:
        """The nodes as they were made, but with a layer's parameters just before the layer."""
        pending = list(roots)
        for node in pending:
            if node not in self._forms and node not in self.arguments:
                self._forms[node] = self._choose(node)
                pending += nodes_in(self._forms[node])
        used = {x for form in self._forms.values() for x in nodes_in(form)}
        order: dict[Node, None] = {}
        for node in sorted(self._forms, key=lambda x: x.serial):
            if not made_by(node, parameter) or node not in used or self._is_declared(node):
                inputs = (x for x in nodes_in(self._forms[node]) if x in self._forms)
                order |= dict.fromkeys([*(x for x in inputs if made_by(x, parameter)), node])
        return list(order)

    def _is_declared(self, node: Node) -> bool:
        return node in self._labels and not any(nodes_in(self._forms[node]))

    def _choose(self, node: Node) -> Term:
        """The outermost call that can be a macro, or else the node's own expression."""
        history, labels, form = node.history, [], None
        if node is self.output and self.call:
            history = history[: history.index(self.call)]
        for event in reversed(history):
            if isinstance(event, Label):
                labels.append(event)
            elif form := self.form_of(node, event):
                break
        if labels:
            self._labels[node] = max(labels, key=self._is_local)
        form = form or self.form_of(node, None)
        assert form is not None
        return form

    def _is_local(self, label: Label) -> bool:
        return label.frame in (self.call.frames if self.call else (None,))

    def _deserves_line(self, node: Node, user: Node) -> bool:
        """A chain of layers gets a line for each; an activation stays on its layer's line."""
        length, form = len(self._texts[node][0]), self._forms[user]
        alone = len(list(nodes_in(form))) == 1
        wraps = alone and _stem(form) is None
        if self._stems[node] and not wraps:
            return not (self.call and alone and length <= LONG_LINE // 2)
        return made_by(node, parameter) or length > LONG_LINE * (3 if wraps else 1)

    def _name(self, node: Node) -> None:
        if node in self.named:
            return
        if made_by(node, parameter):
            stem = node.attributes["of"].stem
            self.named[node] = self.names.claim(stem, numbered=stem in ("W", "b"))
        else:
            stem = self._stems.get(node) or node.construct.rpartition(".")[2].lower()
            self.named[node] = self.names.claim(stem if stem.isidentifier() else "x", numbered=True)

    def text(self, node: Node) -> tuple[str, int]:
        if node in self.arguments:
            self.used.add(self.arguments[node])
            return self.arguments[node], ATOM
        if node not in self._texts:  # It comes later, as in a loop.
            self._name(node)
        return (self.named[node], ATOM) if node in self.named else self._texts[node]


def _stem(term: Term) -> str | None:
    if not isinstance(term, Form):
        return None
    return term.stem or next(filter(None, map(_stem, term.parts)), None)
