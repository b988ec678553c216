"""A config as plain mappings and lists, and the limits on its size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Config = dict[str, Any]
KeyPath = tuple[str, ...]

MAX_DEPTH = 50
MAX_SIZE = 4_000_000
VALUE_SIZE = 8
"""What each key or value counts towards `MAX_SIZE`, beside the length of its text."""

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
TOO_LARGE = (
    f"is larger than {MAX_SIZE // 10**6} MB once aliases and interpolations are expanded; "
    "keep large arrays in files, as in parameter(shape, file=...)"
)

ABSENT: Any = object()


def dotted(path: Sequence[object]) -> str:
    return ".".join(map(str, path))


def child(parent: Any, key: str) -> Any:
    """An entry of a mapping or an item of a list, or `ABSENT`."""
    if isinstance(parent, Mapping):
        return parent.get(key, ABSENT)
    if isinstance(parent, list) and key.isdecimal() and len(key) < 10 and int(key) < len(parent):
        return parent[int(key)]
    return ABSENT


def at(tree: Any, path: Sequence[str]) -> Any:
    """The value at a path, or `ABSENT`."""
    for key in path:
        tree = child(tree, key)
    return tree


def leaves(tree: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each value that is not a mapping, with its path."""
    if isinstance(tree, Mapping):
        for key, value in tree.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, tree


def copied(tree: Any) -> Any:
    """A copy that shares nothing, not even between the places where a YAML alias stood."""
    if isinstance(tree, Mapping):
        return {str(key): copied(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [copied(item) for item in tree]
    return tree


def size_of(tree: Any, depth: int = 0) -> int:
    """What a value counts towards `MAX_SIZE`. Raises `ValueError` past `MAX_DEPTH`."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(tree, str):
        return VALUE_SIZE + len(tree)
    parts = [*tree, *tree.values()] if isinstance(tree, Mapping) else tree
    if not isinstance(parts, list):
        return VALUE_SIZE
    return VALUE_SIZE + sum(size_of(part, depth + 1) for part in parts)
