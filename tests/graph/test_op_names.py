"""Code asks an op what it is, and never what it is called."""

import ast
from pathlib import Path

import pytest

import expctl
from expctl.graph.functions import OPS

PACKAGE = Path(expctl.__file__).parent


def is_op_name(part):
    """Whether it is `node.op` or `node.definition.name`."""
    text = ast.unparse(part)
    return text.endswith((".op", ".definition.name"))


def comparisons(source):
    """The lines that compare, match or look up an op's name."""
    for part in ast.walk(ast.parse(source)):
        match part:
            case ast.Compare(left, _, others):
                sides = [left, *others]
                named = any(isinstance(x, ast.Name) and x.id == "op" for x in sides)
                words = {x.value for x in ast.walk(part) if isinstance(x, ast.Constant)}
                found = any(map(is_op_name, sides)) or (named and words & OPS.keys())
            case ast.Match(subject) | ast.Subscript(_, subject) | ast.BinOp(ast.SetComp(subject)):
                found = is_op_name(subject) and ".definition" not in ast.unparse(subject)
            case ast.Call(ast.Attribute(value, "startswith" | "endswith")):
                found = is_op_name(value)
            case ast.Call(ast.Attribute(_, "get"), [key, *_]):
                found = is_op_name(key)
            case _:
                found = False
        if found:
            yield part.lineno


@pytest.mark.parametrize(
    "line",
    [
        "node.op == 'attend'",
        "graph[name].op not in STORED",
        "op in ('add', 'multiply')",
        "node.definition.name == 'add'",
        "TABLE[site.node.op]",
        "TABLE.get(node.op, 0)",
        "{node.op for node in graph} & DELAYS",
        "node.op.startswith('reduce')",
    ],
)
def test_a_comparison_of_names_is_seen(line):
    assert list(comparisons(line))


def test_nobody_compares_the_name_of_an_op():
    """Use `node.definition.<trait>`, or for a pattern `node.is_a(op)`. CNTK has ops of its own."""
    found = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if "cntk" not in path.relative_to(PACKAGE).parts
        for line in comparisons(path.read_text("utf-8"))
    ]
    assert not found
