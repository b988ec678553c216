"""What each key means, from the options classes: for `--help` and the reference."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from expctl.config.schema import is_options, variants
from expctl.config.yaml_files import dump_yaml
from expctl.core.options import Options
from expctl.core.schedules import BySamples, Curve, Steps

_TYPE_NAMES = {int: "integer", float: "number", str: "text", tuple: "list", list: "list"}


class KeyDoc(NamedTuple):
    """One key, as the help and the reference describe it."""

    key: str
    values: str
    default: str
    meaning: str


def summary(documented: Any) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((inspect.getdoc(documented) or "").partition("\n\n")[0].split())


def key_docs(
    options: type[Options], prefix: str = "", *, deep: bool = True, skip: Any = ()
) -> Iterator[KeyDoc]:
    """The keys of a class, but those in `skip`, each followed by the keys within it."""
    for key, field in options.model_fields.items():
        if key in skip:
            continue
        kinds = list(variants(field.rebuild_annotation()))
        meaning = " ".join((field.description or "").split())
        yield KeyDoc(prefix + key, _values(kinds), _default(field), meaning)
        if deep and BySamples not in kinds:
            for step, inner in _nested(kinds):
                shared = inner.model_fields.keys() & options.model_fields.keys()
                inherited = shared if _share_a_base(inner, options) else ()
                yield from key_docs(inner, f"{prefix}{key}.{step}", skip=inherited)


def choices(kinds: Any) -> list[str]:
    """The words that a value of these types can be."""
    values = [value for kind in kinds if get_origin(kind) is Literal for value in get_args(kind)]
    values += [True, False] if bool in kinds else []
    return [json.dumps(value) if isinstance(value, bool) else str(value) for value in values]


def _share_a_base(first: type[Options], second: type[Options]) -> bool:
    return first.__base__ is second.__base__ is not Options


def _nested(kinds: list[Any]) -> Iterator[tuple[str, type[Options]]]:
    for kind in kinds:
        if is_options(kind):
            yield "", kind
        elif get_origin(kind) in (dict, tuple, list):
            step, item = ("<name>.", 1) if get_origin(kind) is dict else ("<n>.", 0)
            for more, inner in _nested(list(variants(get_args(kind)[item]))):
                yield step + more, inner


def _values(kinds: list[Any]) -> str:
    if BySamples in kinds:
        return "schedule"
    plain = [get_origin(kind) or kind for kind in kinds if get_origin(kind) is not Literal]
    named = [_TYPE_NAMES.get(kind, "mapping") for kind in plain if kind is not bool]
    return ", ".join(dict.fromkeys([*choices(kinds), *named]))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Steps | Curve):
        value = value.written()
    if value in (None, (), {}, []) or isinstance(value, Options):
        return ""
    if isinstance(value, str) and (not value.isprintable() or value != value.strip() or not value):
        return '"' + value.encode("unicode_escape").decode() + '"'
    if isinstance(value, dict):
        return json.dumps(value)
    return dump_yaml([value]).strip()[1:-1].strip("'")
