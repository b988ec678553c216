"""`BrainScriptNetworkBuilder`: a record whose members are the network's nodes."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from expctl.cntk.languages.brainscript import (
    evaluate,
    members_of,
    parse_members,
    record_of,
)
from expctl.cntk.languages.preparation import Context, at
from expctl.cntk.languages.scopes import Library, Scope
from expctl.cntk.library import LIBRARY
from expctl.cntk.library.values import Axis, Builtin, Record, as_node, elements, ready
from expctl.cntk.network.description import Network, listed_role
from expctl.cntk.network.parameters import parameter, stream
from expctl.cntk.network.tensors import made_by
from expctl.cntk.network.terms import Const, Node, Unsupported
from expctl.cntk.network.walking import close_loops, ordered
from expctl.cntk.source import Syntax, Text


def read_brainscript(context: Context, trained: Callable[[str], Network | None]) -> Network:
    """`trained` gives the network that an earlier command saves under a path.

    A description that loads such a network adds its nodes to it, and that network is the result.
    """
    loaded: list[Network] = []
    named: dict[str, Node] = {}

    def load(path: str) -> Record:
        network = trained(path)
        if network is None or loaded not in ([], [network]):
            raise Unsupported("only one model, trained by this config, can be loaded")
        loaded[:] = [network]
        return Record({node.name or "": ready(node) for node in network.roots})

    def christen(name: str, value: Any) -> Any:
        if isinstance(value, Axis):
            value.name = name
        if isinstance(value, Node) and _role(name) is None:
            named[name] = value
        return value.called(name) if isinstance(value, Const) else value

    def lookup(name: str) -> Node | None:
        with context.evaluating():
            found = reduce(_member, name.split("."), record)
            close_loops([found] if isinstance(found, Node) else [])
        return found if isinstance(found, Node) else None

    library = Library(LIBRARY | {"BS.Network.Load": Builtin(load, "BS.Network.Load")})
    scope = Scope(Text("", context.key.place), context, library, {})
    with context.evaluating():
        members = list(_members(context, scope))
        record = record_of(iter(members), scope, christen)
        network = Network(context.key.place, lookup)
        for text, member in members:
            name = str(member.children[0])
            with at(text.place_of(member), name):
                value = record.get(name)
                if role := _role(name):
                    network.groups.setdefault(role, []).extend(map(as_node, elements(value)))
        nodes = {name: named[name] for name in record.members if name in named}
        if loaded:
            return _extended(loaded[0], nodes, network)
        for name, node in nodes.items():
            network.add(node, name)
        network.close()
    return network


def _role(name: str) -> str | None:
    return listed_role(name) if name.endswith("Nodes") else None


def _member(owner: Any, name: str) -> Any:
    members = owner.members if isinstance(owner, Record) else {}
    alike = (member for member in members if member.lower() == name.lower())
    spelled = name if name in members else next(alike, None)
    return members[spelled].get() if spelled else None


def _members(context: Context, scope: Scope) -> Iterator[tuple[Text, Syntax]]:
    """Of `{ ... }` or `(new ComputationNetwork { ... })`. What is given later replaces a member."""
    for given in context.key.meant().texts:
        text = context.substituted(given)
        text = Text(f"network = {text.content}", text.place)
        for _, definition in parse_members(text, context):
            body: Any = definition.children[-1]
            if body.data == "new" and body.children[0] == "ComputationNetwork":
                body = body.children[1]
            if body.data != "record":
                evaluate(body, scope.within({}, text=text))
                raise Unsupported("only a record of nodes can be converted")
            yield from members_of(text, body, context)


def _extended(base: Network, nodes: dict[str, Node], addition: Network) -> Network:
    """The model is saved with the added nodes, so they must have no weights of their own."""
    close_loops(nodes.values())
    old = set(ordered(base.roots))
    inputs = {node.name: node for node in base.roots if made_by(node, stream)}
    twins = {
        node: inputs[name]
        for name, node in nodes.items()
        if name in inputs and made_by(node, stream)
    }
    for node in set(ordered(nodes.values())) - old:
        node.inputs = [twins.get(x, x) for x in node.inputs]
        if made_by(node, parameter):
            raise Unsupported("a loaded model cannot be given new parameters; use the edit action")
    added = {name: twins.get(node, node) for name, node in nodes.items()}
    for name, node in added.items():
        base.add(node, name)
    earlier = base.lookup
    base.lookup = lambda name: added.get(name) or earlier(name)
    base.extra = {
        role: [*addition.groups.get(role, []), *(x for x in added.values() if role in x.tags)]
        for role in ("criterion", "evaluation", "output")
    }
    for node in set(added.values()) - old:
        node.tags.clear()
    return base
