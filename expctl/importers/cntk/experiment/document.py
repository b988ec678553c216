"""YAML that reads well: a line for each node and stream, and a gap between sections."""

from collections.abc import Iterator, Mapping
from typing import Any

from expctl.config.yaml_files import dump_yaml

_WIDTH = 100
_INLINE_BELOW = ("streams", "files")


def document(experiment: Mapping[str, Any], comments: list[str]) -> str:
    lines = [f"# {_printable(comment)}".rstrip() for comment in comments]
    after_section = True
    for key, value in experiment.items():
        is_section = isinstance(value, dict)
        if is_section or after_section:
            lines.append("")
        lines += _lines(key, value, "", inline=False)
        after_section = is_section
    return "\n".join(lines) + "\n"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _lines(key: str, value: Any, indent: str, *, inline: bool) -> Iterator[str]:
    if inline and isinstance(value, dict):
        pairs = (f"{name}: {dump_yaml([item]).strip()[1:-1]}" for name, item in value.items())
        line = f"{indent}{_key(key)}: {{{', '.join(pairs)}}}"
        if len(line) <= _WIDTH and "\n" not in line and all(map(str.isidentifier, value)):
            yield line
            return
    if not isinstance(value, dict) or not value or "\n" in _key(key):
        yield from (indent + line for line in dump_yaml({key: value}).rstrip("\n").split("\n"))
        return
    yield f"{indent}{_key(key)}:"
    for name, item in value.items():
        yield from _lines(name, item, f"{indent}  ", inline=key in _INLINE_BELOW)


def _key(key: str) -> str:
    return dump_yaml({key: 0}).rpartition(":")[0]
