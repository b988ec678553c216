"""`BrainScriptNetworkBuilder`: a record whose members are the network's nodes."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import reduce
from typing import Any, cast

from expctl.core.errors import Refusal
from expctl.importers.cntk.classic import as_number
from expctl.importers.cntk.languages.brainscript import (
    evaluate,
    expression_of,
    included,
    members_of,
    record_of,
)
from expctl.importers.cntk.languages.preparation import Context, at
from expctl.importers.cntk.languages.scopes import Library, Scope
from expctl.importers.cntk.library import LIBRARY
from expctl.importers.cntk.library.values import (
    Axis,
    Builtin,
    Lazy,
    Record,
    as_node,
    elements,
    ready,
)
from expctl.importers.cntk.network.description import Network, left_out, listed_role
from expctl.importers.cntk.network.tensors import made_by, parameter, stream
from expctl.importers.cntk.network.terms import Const, Node, Unsupported
from expctl.importers.cntk.network.walking import close_loops, ordered
from expctl.importers.cntk.source import Syntax, Text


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
    scope = Scope(Text("", context.key.place), context, library, _predefined(context))
    with context.evaluating():
        members = list(_members(context, scope))
        record = record_of(iter(members), scope, christen)
        network = Network(context.key.place, lookup)
        definitions = {str(member.children[0]): member for _, member in members}
        failures = []
        for text, member in members:
            name = str(member.children[0])
            try:
                with at(text.place_of(member), name):
                    value = record.get(name)
                    if role := _role(name):
                        network.groups.setdefault(role, []).extend(map(as_node, elements(value)))
            except Refusal as refusal:
                if _role(name) or _may_be_tagged(name, definitions, named):
                    raise
                failures.append(refusal)
                reason = refusal.problems[0].message
                context.sources.note(text.place_of(member), left_out(name, reason))
        nodes = {name: named[name] for name in record.members if name in named}
        if loaded:
            return _extended(loaded[0], nodes, network)
        for name, node in nodes.items():
            network.add(node, name)
        network.close()
        if failures and not network.groups.keys() - {"feature", "label"}:
            raise failures[0]
    return network


def _role(name: str) -> str | None:
    return listed_role(name) if name.endswith("Nodes") else None


def _member(owner: Any, name: str) -> Any:
    members = owner.members if isinstance(owner, Record) else {}
    alike = (member for member in members if member.lower() == name.lower())
    spelled = name if name in members else next(alike, None)
    return members[spelled].get() if spelled else None


def _members(context: Context, scope: Scope) -> Iterator[tuple[Text, Syntax]]:
    """The members of `{ ... }` or `(new ComputationNetwork { ... })`. A later one wins."""
    for given in context.key.meant().texts:
        text, body = expression_of(context.substituted(given), context)
        if body.data == "new" and body.children[0] == "ComputationNetwork":
            text, body = included(text, cast(Syntax, body.children[1]), context)
        if body.data != "record":
            evaluate(body, scope.within({}, text=text))
            raise Unsupported("only a record of nodes can be converted")
        yield from members_of(text, body, context)


def _predefined(context: Context) -> dict[str, Lazy]:
    """What CNTK defines around every network."""

    def setting(key: str, default: str) -> str:
        value = context.key.variable(key)
        return value.text(missing=lambda _: default).lower() if value else default

    def device() -> Const:
        given = setting("deviceId", "auto")
        if (number := as_number(given)) is None and given != "cpu":
            context.key.note("deviceId is auto, and is taken to be 0 within the network")
        return Const(number if number is not None else -1 if given == "cpu" else 0)

    return {
        "deviceId": Lazy(device),
        "precision": Lazy(lambda: Const(setting("precision", "float"))),
    }


def _may_be_tagged(name: str, members: Mapping[str, Syntax], nodes: Container[str]) -> bool:
    """Whether a tag stands in a member, or in one that it uses and that is no finished node."""
    reached = [name]
    for member in reached:
        words = {str(word) for word in members[member].scan_values(lambda _: True)}
        if "tag" in words:
            return True
        reached += [w for w in words if w in members and w not in nodes and w not in reached]
    return False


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
