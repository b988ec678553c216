"""A network's names: the order in which they get their nodes, and the loops among them."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from expctl.core.errors import Problem
from expctl.core.streams import Shape
from expctl.graph.functions import Misuse
from expctl.graph.language.syntax import names_in, show
from expctl.graph.ordering import stages
from expctl.graph.symbols import UNKNOWN, Draft, Scope, Symbol, TooLarge


@dataclass
class Binding:
    """A name whose value is worked out when it is first needed."""

    compute: Callable[[], Any] | None = None
    value: Any = None
    busy: bool = False
    used: bool = False


@dataclass(frozen=True)
class Context:
    """Where an expression stands: the names that it sees, and who owns the nodes that it makes."""

    names: dict[str, Binding]
    scope: Scope
    known: Mapping[ast.expr, Any] = field(default_factory=dict)
    """Parts of the expression that have their values already, and make no nodes again."""


@dataclass(kw_only=True)
class Naming(ABC):
    draft: Draft = field(default_factory=Draft)
    may_guess: bool = True
    final_names: dict[str, str] = field(default_factory=dict)
    """Working name to the user's name."""
    by_name: dict[str, Symbol] = field(default_factory=dict)
    found_shapes: dict[str, Shape | None] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    _open: list[tuple[Symbol, ast.expr, Context, bool]] = field(default_factory=list)

    @abstractmethod
    def evaluate(self, expression: ast.expr, context: Context) -> Any:
        """A symbol, or a plain number, string or list."""

    def define(
        self,
        names: dict[str, Binding],
        nodes: Mapping[str, ast.expr],
        scope_of: Callable[[str], Scope],
    ) -> None:
        """Add named nodes to `names`, and expand them in an order that keeps recursion shallow."""
        for name, expression in nodes.items():
            context = Context(names, scope_of(name))
            names[name] = Binding(partial(self._named, expression, context))
        needs = {name: names_in(e) for name, e in nodes.items()}
        now = {name: names_in(e, delayed=False) for name, e in nodes.items()}
        for stage in stages(needs, now):
            for name in stage:
                if not names[name].busy:
                    self._force(name, names[name])

    def close_loops(self) -> None:
        """Expand what the delays read, now that every name has a node."""
        while self._open:
            delay, expression, context, inferred = self._open.pop()
            x = self._guarded(expression, context)
            context.scope.close_delay(delay, x)
            if inferred:
                self.found_shapes[delay.name] = x.shape

    def _force(self, name: str, binding: Binding) -> Any:
        binding.used = True
        if binding.busy:
            raise Misuse(f"the cycle through {name} needs a past_value or future_value")
        if binding.compute:
            binding.busy = True
            try:
                binding.value, binding.compute = binding.compute(), None
            finally:
                binding.busy = False
        return binding.value

    def _named(self, expression: ast.expr, context: Context) -> Any:
        scope = context.scope
        value = self._guarded(expression, context, plain=True)
        symbol = self._as_node(value, scope)
        if scope.is_shared and symbol.name in scope.made & self.draft.shareable:
            self.final_names[symbol.name] = scope.prefix
            self.by_name[scope.owner] = symbol = replace(symbol, label=scope.prefix)
            return symbol
        if (
            symbol.name not in scope.made
            or symbol.name in self.draft.shareable
            or symbol.name in self.final_names
        ):
            symbol = scope.op("identity", symbol)
        node = self.draft.nodes[symbol.name]
        self.draft.nodes[node.name] = replace(node, source=show(expression, 400))
        self.final_names[node.name] = scope.owner
        self.by_name[scope.owner] = symbol = replace(symbol, label=scope.owner)
        # A node that is a plain number can still be a size.
        return value if isinstance(value, int | float) else symbol

    def _guarded(self, expression: ast.expr, context: Context, *, plain: bool = False) -> Any:
        """A mistake becomes a problem and an unknown node, so that the others are found too."""
        try:
            value = self.evaluate(expression, context)
        except TooLarge:
            raise
        except Misuse as error:
            self.problems.append(Problem(_key(context.scope), str(error)))
            value = UNKNOWN
        return value if plain else self._as_node(value, context.scope)

    def _as_node(self, value: Any, scope: Scope) -> Symbol:
        try:
            return scope.symbol(value)
        except Misuse as error:
            self.problems.append(Problem(_key(scope), str(error)))
            return scope.symbol(UNKNOWN)

    def _is_ready(self, expression: ast.expr, context: Context) -> bool:
        bindings = (context.names.get(name) for name in names_in(expression))
        return not any(binding and binding.compute for binding in bindings)


def _key(scope: Scope) -> str:
    return f"network.nodes.{scope.owner}"
