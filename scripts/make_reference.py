"""Write docs/reference.md from the options classes and the functions of expressions.

Run `python scripts/make_reference.py` after changing either; a test fails while it is stale.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import expctl.graph.language.builder  # noqa: F401  (defines the functions)
from expctl.actions import ACTIONS, ALIASES
from expctl.config.key_docs import KeyDoc, key_docs
from expctl.config.schema import SECTIONS, ActionKey, Experiment
from expctl.config.sweep_options import Range, SweepOptions
from expctl.core.schedules import BySamples, Curve
from expctl.graph.functions import Function, find_function, function_names

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"

INTRODUCTION = """\
# Reference

Every key and function, generated from the code by `scripts/make_reference.py`.
`expctl --help sgd` prints the same for one section or action."""


def reference() -> str:
    return "\n\n".join([INTRODUCTION, *_sections(), *_actions(), *_functions()]) + "\n"


def _sections() -> Iterator[str]:
    yield "## Top level"
    yield _keys(key_docs(Experiment, deep=False))
    for name, options in {**SECTIONS, "sweep": SweepOptions}.items():
        yield f"## {name}"
        yield _keys(key_docs(options))
    yield "A range in `sweep.params` has these keys."
    yield _keys(key_docs(Range))
    yield "## Schedules"
    yield "A schedule is a number, a list by epoch, text such as `0.1*5:0.01`, or one of these."
    for options in (BySamples, Curve):
        yield _prose(options)
        yield _keys(key_docs(options))


def _actions() -> Iterator[str]:
    yield "## Actions"
    yield "Every block can have `reader`, `network`, `sgd`, `model_path` and this key."
    yield _keys(key_docs(ActionKey))
    for name, action in ACTIONS.items():
        aliases = [f"`{alias}`" for alias, target in ALIASES.items() if target == name]
        yield f"### {name}"
        yield _prose(action) + (f" Also spelt {', '.join(aliases)}." if aliases else "")
        if action.model_fields:
            yield _keys(key_docs(action))


def _functions() -> Iterator[str]:
    yield "## Functions"
    families: dict[str, list[Function]] = {}
    for function in filter(None, map(find_function, sorted(function_names()))):
        families.setdefault(function.body.__module__, []).append(function)
    for module, functions in sorted(families.items()):
        title = _prose(sys.modules[module]).partition(". ")[0].rstrip(".")
        yield f"### {title}"
        yield _table(["function", "meaning"], ([f"`{f.usage}`", _prose(f.body)] for f in functions))


def _prose(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split())


def _keys(docs: Iterable[KeyDoc]) -> str:
    def default(text: str) -> str:
        return text if text in ("", "required") else f"`{text}`"

    rows = ([f"`{doc.key}`", doc.values, default(doc.default), doc.meaning] for doc in docs)
    return _table(["key", "values", "default", "meaning"], rows)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
