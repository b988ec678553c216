"""`NDLNetworkBuilder`: the files and sections whose statements describe the network."""

from collections.abc import Iterator

from expctl.importers.cntk.classic import Section
from expctl.importers.cntk.languages.ndl import GRAMMAR, Scope, Script, Statement
from expctl.importers.cntk.languages.preparation import Context, at
from expctl.importers.cntk.library.values import as_node, elements
from expctl.importers.cntk.network.description import Network, listed_role
from expctl.importers.cntk.network.terms import Node
from expctl.importers.cntk.source import Text


def _parsed(text: Text, context: Context) -> list[Statement]:
    text = context.substituted(text)
    return [(text, syntax) for syntax in text.parse(GRAMMAR, "NDL").children]


def _statements(builder: Section, scope: Scope) -> list[Statement]:
    """Load macros and their variables, and give the statements of the section that `run` names."""
    script, context = scope.script, scope.script.context
    if files := builder.find("ndlMacros"):
        for name in files.text(missing=lambda _: ".").split("+"):
            scope.define(script.load(_parsed(context.sources.include(name, files.place), context)))
    description = builder.find("networkDescription")
    found: list[Statement] = []
    if description:
        path = description.text(missing=lambda _: ".")
        found = _parsed(context.sources.include(path, description.place), context)
    defined = {
        s.children[0].lower(): (text, s) for text, s in found if s.data in ("section", "assignment")
    }

    def section(name: str) -> list[Statement]:
        if name.lower() in defined:
            text, syntax = defined[name.lower()]
            return [(text, s) for s in syntax.children[1:]]
        value = builder.need(name)
        value.parts = []
        return [s for t in value.texts for s in _parsed(Text(t.content[1:-1], t.place), context)]

    def listed(key: str) -> list[str]:
        if value := builder.own(key):
            return value.items()
        tree = defined[key][1].children[1:] if key in defined else []
        return [str(word).strip('"') for t in tree for word in t.scan_values(lambda _: True)]

    rest = script.load(found)
    for name in listed("load"):
        scope.define(script.load(section(name)))
    return [s for name in listed("run") for s in script.load(section(name))] or rest


def read_ndl(builder: Section, context: Context, seeds: Iterator[int]) -> Network:
    offset = builder.find("randomSeedOffset")
    script = Script(context, seeds, offset.integer() if offset else 0)
    scope = script.outermost = Scope(script)

    def lookup(name: str) -> Node | None:
        with context.evaluating():
            found = scope.find(name)
        return found if isinstance(found, Node) else None

    network = Network(context.key.place, lookup)
    with context.evaluating():
        statements = _statements(builder, scope)
        for (text, syntax), lazy in zip(statements, scope.define(statements), strict=True):
            name = str(syntax.children[0])
            with at(text.place_of(syntax), name):
                value = lazy.get()
                if role := listed_role(name):
                    network.groups.setdefault(role, []).extend(map(as_node, elements(value)))
                elif isinstance(value, Node):
                    network.add(value, name)
        network.close()
    return network
