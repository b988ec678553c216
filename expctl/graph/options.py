"""The `network` section."""

from pydantic import JsonValue

from expctl.core.options import OneOrMore, Options


class Macro(Options):
    """A macro with nodes of its own, or with shared parameters."""

    nodes: dict[str, str] = {}
    """Names to expressions, private to each call."""
    output: str
    """The expression that a call gives."""
    shared: bool = False
    """All calls use one set of parameters, named `<macro>.<node>.W`."""


class NetworkOptions(Options):
    """What to compute."""

    nodes: dict[str, str] = {}
    """Names to expressions, in any order."""
    vars: dict[str, JsonValue] = {}
    """Named constants for the expressions."""
    macros: dict[str, str | Macro] = {}
    """`name(arguments)` to an expression, or to `{nodes, output, shared}`."""
    criterion: str | None = None
    """The node that training minimises."""
    metrics: OneOrMore[str] = ()
    """Nodes to report beside the criterion."""
    maximize: OneOrMore[str] = ()
    """Nodes whose highest value is best, where that does not follow from the graph."""
    minimize: OneOrMore[str] = ()
    """Nodes whose lowest value is best, where that does not follow from the graph."""
    outputs: OneOrMore[str] = ()
    """The nodes that `write` and `export` give by default."""
