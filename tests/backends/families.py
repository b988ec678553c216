"""The names of the built-in ops that share a shape rule, for tests that try each of them."""

from expctl.graph.functions import OPS
from expctl.graph.ops import axes, elementwise


def _sharing(rule):
    return [name for name, op in OPS.items() if getattr(op.body, "__wrapped__", None) is rule]


UNARY = _sharing(elementwise._unary)
BINARY = [name for name in _sharing(elementwise._binary) if not OPS[name].internal]
SIGNS = ("+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!=")
NORMALISERS = _sharing(axes._normaliser)
REDUCTIONS = _sharing(axes._reduction)
POSITIONS = _sharing(axes._position)
