"""One pass over a network's expressions, which expands macros and layers into primitive nodes."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from expctl.core.errors import suggestion
from expctl.core.streams import Shape
from expctl.graph.functions import Function, Layer, Misuse, find_function, function_names, is_delay
from expctl.graph.initializers import Init
from expctl.graph.language.arithmetic import combine, signed, subscript
from expctl.graph.language.naming import Binding, Context, Naming
from expctl.graph.language.syntax import LITERALS, Header, dotted_name, has_call, show
from expctl.graph.layers.repetition import repeat
from expctl.graph.symbols import MAX_NODES, UNKNOWN, Symbol, TooLarge

MAX_DEPTH = 150
MAX_STEPS = 1_000_000

_ELSEWHERE = {
    "sum": "reduce_sum, or sequence_sum over steps",
    "max": "reduce_max, or maximum of two",
    "min": "reduce_min, or minimum of two",
    "matmul": "a @ b",
    "dot": "a @ b",
    "silu": "swish",
    "cat": "concat",
    "mse": "squared_error",
}
"""What other libraries call a function, where the nearest name would mislead."""


class Explained(Misuse):
    """A misuse whose message already shows the expression."""


@dataclass(frozen=True)
class Macro:
    header: Header
    nodes: Mapping[str, ast.expr]
    output: ast.expr
    shared: bool = False


@dataclass
class Expansion(Naming):
    macros: Mapping[str, Macro]
    variables: Mapping[str, Any]
    loop_shapes: Mapping[str, Shape]
    """What the previous pass found for the delays that close loops."""
    _depth: int = 0
    _steps: int = 0
    _macro_calls: int = 0

    def evaluate(self, expression: ast.expr, context: Context) -> Any:
        if expression in context.known:
            return context.known[expression]
        self._steps += 1
        if self._depth >= MAX_DEPTH:
            raise TooLarge(f"expressions and macros nest more than {MAX_DEPTH} deep")
        if self._steps > MAX_STEPS:
            raise TooLarge(f"the network takes more than {MAX_STEPS:,} steps to expand")
        self._depth += 1
        try:
            value = self._dispatch(expression, context)
        except (Explained, TooLarge):
            raise
        except Misuse as error:
            where = "" if isinstance(expression, ast.Name) else f"{show(expression)}: "
            raise Explained(f"{where}{error}") from error
        finally:
            self._depth -= 1
        if not isinstance(value, Symbol) or dotted_name(expression):
            return value
        label, node = show(expression, 60), self.draft.nodes[value.name]
        if value.name in context.scope.made and not node.source:
            self.draft.nodes[value.name] = replace(node, source=label)
        return replace(value, label=label)

    def _dispatch(self, expression: ast.expr, context: Context) -> Any:
        def value(part: ast.expr | None) -> Any:
            return None if part is None else self.evaluate(part, context)

        match expression:
            case ast.Constant(int() | float() | str() | None as constant):
                return constant
            case ast.Constant(constant) if constant is ...:
                return ...
            case ast.Name(name):
                return self._lookup(name, context)
            case ast.List(items) | ast.Tuple(items):
                return [self.evaluate(item, context) for item in items]
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]):
                return combine(context.scope, sign, value(a), value(b))
            case ast.UnaryOp(unary, x):
                return signed(context.scope, unary, value(x))
            case ast.IfExp(test, body, otherwise):
                chosen = value(test)
                if isinstance(chosen, Symbol):
                    raise Misuse("`if` needs a constant; choose between nodes with where")
                return UNKNOWN if chosen is UNKNOWN else value(body if chosen else otherwise)
            case ast.Subscript(x, index):
                bounds = [
                    (value(i.lower), value(i.upper), value(i.step))
                    if isinstance(i, ast.Slice)
                    else value(i)
                    for i in (index.elts if isinstance(index, ast.Tuple) else [index])
                ]
                return subscript(context.scope, value(x), bounds)
            case ast.Attribute():
                return self._attribute(expression, context)
            case ast.Call(ast.Name(name), args, keywords) if all(k.arg for k in keywords):
                return self._call(name, args, {str(k.arg): k.value for k in keywords}, context)
            case ast.Call(ast.Attribute(_, name)) if self._is_function(name):
                raise Misuse(f"a function stands alone, as in {name}(x)")
        raise Misuse("this is not part of the expression language")

    def _lookup(self, name: str, context: Context) -> Any:
        if name in context.names:
            return self._force(name, context.names[name])
        for table in (self.variables, LITERALS):
            if name in table:
                return table[name]
        if self._is_function(name) or name in get_args(Init):
            return name
        raise Misuse(f"{name} is not defined{suggestion(name, [*context.names, *self.variables])}")

    def _attribute(self, expression: ast.Attribute, context: Context) -> Any:
        dotted = dotted_name(expression) or ""
        root, _, rest = dotted.partition(".")
        if dotted in context.names:
            return self._lookup(dotted, context)
        if expression.attr in ("dim", "shape") and not isinstance(self.variables.get(root), dict):
            x = context.scope.symbol(self.evaluate(expression.value, context))
            if x.shape is None:
                return UNKNOWN
            return x.dim if expression.attr == "dim" else list(x.shape)
        if expression.attr in ("npy", "txt") and root not in (*context.names, *self.variables):
            raise Misuse("a file's name needs quotes")
        if root and isinstance(owner := self._lookup(root, context), Symbol):
            if part := self._part_of(owner, rest, context):
                return part
            hint = f"; write transpose({root})" if rest == "T" else ""
            raise Misuse(f"{root} has dim, shape and its own parameters, but no {rest}{hint}")
        record = self.evaluate(expression.value, context)
        if isinstance(record, dict) and expression.attr in record:
            return record[expression.attr]
        raise Misuse(f"there is no {expression.attr} in it")

    def _part_of(self, owner: Symbol, part: str, context: Context) -> Symbol | None:
        name = f"{self.final_names.get(owner.name, owner.name)}.{part}"
        return self.by_name.get(name) or context.scope.find(name)

    def _node(self, name: str, context: Context) -> Any:
        """What `node("name")` means, which may be a part such as `h.3.up.W`."""
        root, _, rest = name.partition(".")
        if name not in context.names and root in context.names:
            owner = self._lookup(root, context)
            if isinstance(owner, Symbol) and (part := self._part_of(owner, rest, context)):
                return part
        return self._lookup(name, context)

    def _call(
        self, name: str, args: list[ast.expr], keywords: dict[str, ast.expr], context: Context
    ) -> Any:
        # A macro's argument that names a function hides a built-in. A node hides none in a call.
        bound = context.names.get(name)
        if bound and (isinstance(bound.value, str) or not self._is_function(name)):
            name = str(self._lookup(name, context))
        elif isinstance(self.variables.get(name), str):
            name = self.variables[name]
        if name in self.macros:
            return self._macro(self.macros[name], args, keywords, context)
        if name == "node" and len(args) == 1 and not keywords:
            return self._node(str(self.evaluate(args[0], context)), context)
        function = find_function(name)
        if function is None:
            known = [*self.macros, *function_names()]
            hint = f"; here it is {_ELSEWHERE[name]}" if name in _ELSEWHERE else None
            raise Misuse(f"there is no function {name}{hint or suggestion(name, known)}")
        if function is repeat:
            return self._repeat(args, keywords, context)
        if is_delay(name) and args and not self._is_ready(args[0], context):
            return self._delay(function, args, keywords, context)
        owns = isinstance(function, Layer) and function.owns
        scope = context.scope.claim(name) if owns else context.scope
        values = [self.evaluate(argument, context) for argument in args]
        return scope.call(function, values, self._keywords(function, keywords, context))

    def _is_function(self, name: str) -> bool:
        return name in self.macros or find_function(name) is not None

    def _keywords(
        self, function: Function, keywords: Mapping[str, ast.expr], context: Context
    ) -> dict[str, Any]:
        def value(key: str, given: ast.expr) -> Any:
            if isinstance(given, ast.Name) and function.takes_word(key):
                tables = (context.names, self.variables, LITERALS)
                if not any(given.id in table for table in tables):
                    return given.id
            return self.evaluate(given, context)

        return {key: value(key, given) for key, given in keywords.items()}

    def _delay(
        self, op: Function, args: list[ast.expr], keywords: dict[str, ast.expr], context: Context
    ) -> Symbol:
        values = [None, *(self.evaluate(argument, context) for argument in args[1:])]
        given = op.bind(values, self._keywords(op, keywords, context))
        scope = context.scope
        delay = scope.open_delay(op.name, given["initial"], given["steps"], given["shape"])
        self._open.append((delay, args[0], context, delay.shape is None))
        if delay.shape is None and delay.name not in self.loop_shapes:
            self.draft.guessing = self.may_guess
        return scope.reshaped_delay(delay, self.loop_shapes.get(delay.name, delay.shape))

    def _macro(
        self, macro: Macro, args: list[ast.expr], keywords: dict[str, ast.expr], context: Context
    ) -> Any:
        self._macro_calls += 1
        if self._macro_calls > MAX_NODES:
            raise TooLarge(f"macros are expanded more than {MAX_NODES:,} times")
        header = macro.header
        given = dict(zip(header.arguments, args, strict=False))
        if (
            len(args) > len(given)
            or given.keys() & keywords.keys()
            or {*given, *keywords, *header.defaults} != {*header.arguments}
        ):
            raise Misuse(f"{header.name} takes {', '.join(header.arguments) or 'no arguments'}")
        scope = context.scope.sharing(header.name) if macro.shared else context.scope
        own = scope.claim(header.name) if macro.nodes else scope
        inner = Context({}, scope)
        for name, expression in (header.defaults | given | keywords).items():
            seen = context if name in given or name in keywords else Context({}, scope)
            binding = Binding(partial(self.evaluate, expression, seen))
            inner.names[name] = binding
            # An argument that is part of a loop waits until the macro reads it, perhaps delayed.
            # So does a call: its layer must not take the node's name before the macro's own does.
            if self._is_ready(expression, seen) and not has_call(expression):
                self._force(name, binding)
        if macro.nodes:
            self.define(inner.names, macro.nodes, own.below)
        return self.evaluate(macro.output, inner)

    def _repeat(self, args: list[ast.expr], keywords: dict[str, ast.expr], context: Context) -> Any:
        """Each copy is a named node, `h.3: f(h.2, ...)`. The other arguments are evaluated once."""
        if len(args) < 3:
            raise Misuse("it takes a macro, a count and an input, as in repeat(block, 12, x)")
        f, n, x, *others = args
        scope = context.scope.claim(repeat.name)
        name = f.id if isinstance(f, ast.Name) else self.evaluate(f, context)
        if not isinstance(name, str):
            raise Misuse("its first argument is a name, as in repeat(block, 12, x, more)")
        count = self.evaluate(n, context)
        if isinstance(count, Symbol):
            raise Misuse(f"the count must be a constant, but {count} is a node")
        count = 1 if count is UNKNOWN else repeat.validated("n", count)
        # A name needs no keeping, and may be a word or part of a loop.
        given = (e for e in (x, *others, *keywords.values()) if not isinstance(e, ast.Name))
        known = {e: self.evaluate(e, context) for e in given}
        named = [ast.keyword(key, value) for key, value in keywords.items()]
        problems, copying = len(self.problems), self.draft.copying
        for number in range(count):
            copy = Context(context.names, scope.below(str(number)), known)
            self.draft.copying = copying or number > 0
            result = self._named(ast.Call(ast.Name(name), [x, *others], named), copy)
            x = ast.Name(copy.scope.owner)
            known[x] = result
            if len(self.problems) > problems:
                break
        self.draft.copying = copying
        return known[x] if x in known else self.evaluate(x, context)
