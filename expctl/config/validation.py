"""Validating a mapping by an options class, with every problem named by its dotted key."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from expctl.config import tree
from expctl.config.schema import classes_at
from expctl.config.tree import ABSENT, KeyPath
from expctl.config.unknown_keys import COMMA_IN_BRACES, advise
from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.options import Options

T = TypeVar("T", bound=Options)

MAX_FAULTS = 200
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "string_type": "text",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
    "tuple": "a list",
    "list": "a list",
}
_BOUNDS = {"gt": "above {}", "ge": "{} or more", "lt": "below {}", "le": "at most {}"}


@dataclass(frozen=True)
class Fault:
    """A problem, by its path within the mapping that was validated."""

    path: KeyPath
    message: str
    kind: str = "value"
    """`unknown` key, `missing` key, or bad `value`."""
    meant: str | None = None


def validate(options: type[T], written: Any, parent: KeyPath = ()) -> tuple[T | None, list[Fault]]:
    """The options and their faults.

    So that later checks can find their problems too, what is faulty is mended or left out where
    that gives valid options. `parent` is the mapping's place.
    """
    draft = {} if written is None else tree.copied(written)
    faults: list[Fault] = []
    touched: set[KeyPath] = set()
    for _ in range(4):
        try:
            return options.model_validate(draft), faults
        except ValidationError as error:
            found = list(_faults(error, draft, options, parent))
        is_first = not faults
        faults += [f for f in found if is_first or (f.kind == "unknown" and f.path not in touched)]
        if not all([_mend(draft, fault, options, touched) for fault in found]):  # noqa: C419
            break
    return None, faults


def validated(options: type[T], written: Any, parent: KeyPath = ()) -> T:
    """The options, or a `Refusal` with all their faults."""
    valid, faults = validate(options, written, parent)
    if faults or valid is None:
        raise Refusal(Problem(tree.dotted((*parent, *f.path)), f.message) for f in faults)
    return valid


def _mend(draft: Any, fault: Fault, options: type[Options], touched: set[KeyPath]) -> bool:
    holder = tree.at(draft, fault.path[:-1])
    if not fault.path or not isinstance(holder, dict) or fault.path[-1] not in holder:
        return fault.kind == "missing" and fault.path in touched
    value = holder.pop(fault.path[-1])
    if fault.meant and fault.meant not in holder:
        holder[fault.meant] = value
        touched.add((*fault.path[:-1], fault.meant))
    return True


def _faults(
    error: ValidationError, written: Any, options: type[Options], parent: KeyPath
) -> Iterator[Fault]:
    by_path: dict[KeyPath, list[ErrorDetails]] = {}
    for detail in error.errors(include_url=False)[:MAX_FAULTS]:
        by_path.setdefault(_path_of(detail, written), []).append(detail)
    # Of a union's members, the one that got furthest into the value is the one that was meant.
    outer = {path[:n] for path in by_path for n in range(len(path))}
    for path, details in by_path.items():
        kinds = {detail["type"] for detail in details}
        value = tree.at(written, path)
        if "extra_forbidden" in kinds:
            classes = classes_at(path[:-1], options)
            valid = [key for cls in classes for key in cls.model_fields]
            advice = advise(path[-1], value, (*parent, *path[:-1]), valid)
            yield Fault(path, advice.message, "unknown", advice.meant)
        elif kinds == {"missing"}:
            yield Fault(path, "needs a value", "missing")
        elif path not in outer:
            yield from _value_faults(path, value, details, options)


def _value_faults(
    path: KeyPath, value: Any, details: list[ErrorDetails], options: type[Options]
) -> Iterator[Fault]:
    pairs = [pair for cls in classes_at(path, options) for pair in cls.alternatives]
    given = {key for key in value if value[key] is not None} if isinstance(value, dict) else set()
    both = [pair for pair in pairs if given.issuperset(pair)]
    for first, second in both:
        yield Fault((*path, second), f"give {first} or {second}, not both")
    if not both:
        cut = value is None and path and path[-1].endswith((")", "]"))
        yield Fault(path, COMMA_IN_BRACES if cut else _message(details, value))


def _path_of(detail: ErrorDetails, written: Any) -> KeyPath:
    """pydantic's location, less the labels that it gives to the members of a union."""
    path: list[str] = []
    steps = [str(step) for step in detail["loc"]]
    for position, step in enumerate(steps, 1):
        inner = tree.child(written, step)
        if inner is not ABSENT:
            written = inner
        if inner is not ABSENT or (position == len(steps) and detail["type"] == "missing"):
            path.append(step)
    return tuple(path)


def _message(details: list[ErrorDetails], value: Any) -> str:
    for detail in details:
        if detail["type"] in ("value_error", "assertion_error"):
            return str(detail["ctx"]["error"])
        if detail["type"] in ("too_short", "string_too_short") and not value:
            return "must not be empty"
    expected = list(dict.fromkeys(map(_expected, details)))
    words = [word for d in details for word in _literals(d)]
    hint = suggestion(value, words) if isinstance(value, str) else ""
    if isinstance(value, str) and "," in value:
        hint = "; write [a,b] for a list, or add -m to sweep"
    return f"must be {' or '.join(expected)}, not {shown(value)}{hint}"


def _literals(detail: ErrorDetails) -> list[str]:
    listed = detail["ctx"]["expected"] if detail["type"] == "literal_error" else ""
    return list(listed.split("'")[1::2])


def _expected(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if detail["type"] == "literal_error":
        return str(context["expected"]).replace("'", "")
    for name, wording in _BOUNDS.items():
        if name in context:
            return wording.format(f"{context[name]:,}".removesuffix(".0"))
    for name, wording in (("min_length", "at least"), ("max_length", "at most")):
        if name in context:
            return f"of length {wording} {context[name]}"
    known = (text for start, text in _EXPECTED.items() if detail["type"].startswith(start))
    return next(known, detail["msg"].removeprefix("Input should be "))


def shown(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = "a mapping" if isinstance(value, dict) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
