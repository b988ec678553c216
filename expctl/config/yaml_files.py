"""Files by the rules of YAML 1.2: `4:8` is text, `1e-3` a number, `no` a word."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from expctl.config import tree
from expctl.config.literals import literal
from expctl.config.tree import Config
from expctl.core.errors import Refusal

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]{1,100}|0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
_HINTS = {
    "^```": "remove the ``` lines that came with the copied text",
    r"^\s*\t": "YAML is indented with spaces, not tabs",
    "[\u00a0\u2003\u202f]": "this line has a no-break space; type ordinary spaces",
    r'"[^"]*\\': "in double quotes a backslash is an escape; use single quotes, or / in paths",
    r"[{\[][^'\"]*\$\{": 'inside {...} or [...], put quotes around a value that holds "${...}"',
    r"\{[^'\"]*\w\[": "inside {...}, put quotes around an expression",
    r"^\s*[\w.]+\s*=": "YAML writes key: value, not key=value",
    r"^\s*[\w.]+:[^\s]": "put a space after the colon",
    r":\s+[\[{].*[\]}]\s*[^\s#,\]}]": "put quotes around a value that begins with a bracket",
}


class _Loader(yaml.CSafeLoader):
    """Reads YAML 1.2's plain values, and no tag that could make an object."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.CSafeLoader.yaml_constructors.items()
        if tag is None or tag.removeprefix(_TAG) in {*_SCALARS, "str", "seq", "map"}
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """A mapping whose keys are the texts that were typed."""
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep) for key, value in node.value}

    def construct_int(self, node: yaml.Node) -> int:
        return int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)


class _LiteralLoader(_Loader):
    """A loader that also keeps the text of each number and truth value."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        return literal(node.value, value) if isinstance(node, yaml.ScalarNode) else value


class _Dumper(yaml.CSafeDumper):
    """Quotes the text that either version of YAML would read as something else."""

    def represent_items(self, items: list[Any]) -> yaml.Node:
        inline = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence(f"{_TAG}seq", items, flow_style=inline)


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_int)
_Dumper.add_representer(list, _Dumper.represent_items)
for _kind, _pattern in _SCALARS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)


def dump_yaml(config: Any) -> str:
    """YAML that reads back as the same value."""
    return yaml.dump(
        tree.copied(config), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20
    )


def read_yaml(path: str | Path) -> Config:
    """The mapping in a file, or a `Refusal` that names the file and the line."""
    return parse_yaml(read_text(path), str(path))


def read_text(path: str | Path) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(tree.MAX_SIZE + 1)
    except UnicodeDecodeError:
        raise Refusal.of(str(path), "is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise Refusal.of(str(path), f"cannot be read: {error.strerror}") from None
    if len(text) > tree.MAX_SIZE:
        raise Refusal.of(str(path), tree.TOO_LARGE)
    return text


def parse_yaml(text: str, name: str) -> Config:
    """What `dump_yaml` wrote."""
    return _parse(text, name, _Loader)


def parse_layer(text: str, name: str) -> Config:
    """What a user wrote, whose literals can be interpreted only once all layers are merged."""
    return _parse(text, name, _LiteralLoader)


def _parse(text: str, name: str, kind: type[_Loader]) -> Config:
    try:
        _check_limits(text)
        loader = kind(text)
        root = loader.get_single_node()
        _check_keys(root, set())
        loaded = loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        raise _refusal(error, text, name) from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise Refusal.of(name, str(error).splitlines()[0]) from None
    if loaded is not None and not isinstance(loaded, dict):
        raise Refusal.of(name, "must hold lines of the form key: value")
    config: Config = tree.copied(loaded or {})
    return config


def _check_limits(text: str) -> None:
    """Measure the document as it would be with its aliases expanded, without expanding them."""
    size = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # to size and height
    opened: list[tuple[str | None, int]] = []  # each open collection's anchor and start
    heights = [0]  # of the tallest child so far, for each open collection
    for event in yaml.parse(text, Loader=_Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = (0, tree.MAX_DEPTH)  # an alias of it from inside never ends
            opened.append((event.anchor, size))
            heights.append(0)
            size += tree.VALUE_SIZE
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            height = heights.pop() + 1
            anchors[anchor] = (size - start, height)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (tree.size_of(event.value), 0)
            size += anchors[event.anchor][0]
        elif isinstance(event, yaml.AliasEvent):
            more, height = anchors.get(event.anchor, (0, 0))
            size += more
        heights[-1] = max(heights[-1], height)
        if len(opened) + height > tree.MAX_DEPTH:
            raise ValueError(tree.TOO_DEEP)
        if size > tree.MAX_SIZE:
            raise ValueError(tree.TOO_LARGE)


def _check_keys(node: yaml.Node | None, seen: set[int]) -> None:
    """Refuse a key that is given twice, which YAML libraries let the last one win."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return
    seen.add(id(node))
    lines: dict[str, int] = {}
    for item in node.value:
        if isinstance(node, yaml.MappingNode):
            key, item = item
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be a name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in lines and key.value != "<<":
                problem = f"{key.value} is given twice, here and on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
        _check_keys(item, seen)


def _refusal(error: yaml.MarkedYAMLError, text: str, name: str) -> Refusal:
    number = error.problem_mark.line if error.problem_mark else 0
    nearby = text.split("\n")[max(number - 1, 0) : number + 1]
    hints = (
        hint
        for line in reversed(nearby)
        for pattern, hint in _HINTS.items()
        if re.search(pattern, line[:300])
    )
    message = " ".join(part for part in (error.context, error.problem) if part)
    hint = next(hints, None)
    return Refusal.of(f"{name}, line {number + 1}", f"{message}; {hint}" if hint else message)
