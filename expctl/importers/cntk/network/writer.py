"""Writes the translated nodes, with a macro for each call whose work stands by itself."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from expctl.graph.functions import function_names
from expctl.importers.cntk.network.expressions import NetworkVars
from expctl.importers.cntk.network.names import Names
from expctl.importers.cntk.network.scope import Scope
from expctl.importers.cntk.network.terms import (
    Call,
    Const,
    Form,
    Frame,
    Node,
    Term,
    Unsupported,
    apply,
    nodes_in,
)

MAX_NESTING = 30
MAX_VISITS = 3_000_000


class Writer:
    def __init__(self, terms: Mapping[Node, Term], names: Names, *, use_macros: bool) -> None:
        """`names` are those of the top level, where each node that has a `name` has claimed it."""
        self.variables = NetworkVars(names)
        self.macros: dict[str, Any] = {}
        self.users: dict[Node, set[Node]] = defaultdict(set)
        self.top = Scope(self.variables, names, form_of=self._form)
        self._terms = terms
        self._nesting = MAX_NESTING if use_macros else 0
        self._visits = 0
        self._functions = Names([*function_names(), "node"])
        self._known: dict[str, str] = {}

    def write(self, roots: list[Node]) -> dict[str, str]:
        """The `nodes` section."""
        pending, reached = list(roots), set(roots)
        for node in pending:
            for x in nodes_in(self._terms[node]):
                self.users[x].add(node)
                if x not in reached:
                    reached.add(x)
                    pending.append(x)
        return self.top.write(roots)

    def _form(self, node: Node, call: Call | None) -> Term | None:
        if call is None:
            return self._terms[node]
        if not self._nesting or any(frame.unrolled for frame in call.frames):
            return None
        given = {
            (frame, name): frame.arguments[name]
            for frame in call.frames
            for name in frame.parameters
            if isinstance(frame.arguments.get(name), Node | Const)
        }
        if not self._is_private(node, set(given.values())):
            return None
        self._nesting -= 1
        form = self._macro(node, call, given)
        self._nesting += 1
        return form

    def _macro(self, node: Node, call: Call, given: dict[tuple[Frame, str], Any]) -> Form:
        """Calls that come out as the same text share a macro; others get a numbered one."""
        scope = Scope(self.variables, Names(), True, form_of=self._form, call=call, output=node)
        slots = {}
        for (frame, name), value in given.items():
            argument = value if isinstance(value, Node) else (frame, name)
            if argument not in scope.arguments:
                scope.arguments[argument] = scope.names.claim(name)
                slots[scope.arguments[argument]] = value
        # Globs find the parameters of batch_norm by the first two names.
        scope.names.taken |= {"scale", "bias", *self.variables.values}
        lines = scope.write([node])
        used = {name: value for name, value in slots.items() if name in scope.used}
        output = scope.text(node)[0]
        body = {"nodes": lines, "output": output} if lines else output
        key = json.dumps([call.name, list(used), body])
        if key not in self._known:
            self._known[key] = self._functions.claim(call.name)
            self.macros[f"{self._known[key]}({', '.join(used)})"] = body
        return apply(self._known[key], *used.values(), stem=call.name if scope.has_layer else None)

    def _is_private(self, output: Node, arguments: set[Node]) -> bool:
        """Whether all that lies between the arguments and the output is used only there."""
        body, pending = {output}, [output]
        for node in pending:
            self._visits += 1
            if self._visits > MAX_VISITS:
                raise Unsupported("its functions nest too much to be written as macros")
            for x in nodes_in(self._terms[node]):
                if x.name is not None and x not in arguments and x is not output:
                    return False
                if x not in body and x not in arguments:
                    body.add(x)
                    pending.append(x)
        return output not in arguments and all(self.users[x] <= body for x in body - {output})
