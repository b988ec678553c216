"""Laying one config over another."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_origin

from expctl.config import tree
from expctl.config.schema import classes_at, kinds_at
from expctl.config.tree import KeyPath


def merged(base: Any, layer: Any, path: KeyPath = ()) -> Any:
    """`layer` over `base`, which both stand at `path` of an experiment. Changes neither.

    Mappings merge and everything else replaces. A key clears its inherited alternative, and null
    removes an inherited name, such as a data set or a node.
    """
    if not (isinstance(base, Mapping) and isinstance(layer, Mapping)):
        return layer
    if classes_at(path) and {"peak", "values"} <= {*base, *layer}:
        return layer  # two kinds of schedule
    cleared = set(displaced(path, [key for key, value in layer.items() if value is not None]))
    result = {key: value for key, value in base.items() if key not in cleared}
    for key, value in layer.items():
        if value is None and key in result and holds_names(path):
            del result[key]
        else:
            result[key] = merged(result.get(key), value, (*path, key))
    return result


def displaced(path: KeyPath, given: Iterable[str]) -> Iterator[str]:
    """The keys of the mapping at `path` whose alternatives are among those given."""
    keys = set(given)
    for options in classes_at(path):
        for pair in options.alternatives:
            if len(keys.intersection(pair)) == 1:
                yield from set(pair) - keys


def holds_names(path: KeyPath) -> bool:
    """Whether the mapping at `path` has the user's own names for things that cannot be null."""
    return path[-1:] != ("vars",) and any(get_origin(kind) is dict for kind in kinds_at(path))


def nested(path: Iterable[str], value: Any) -> Any:
    """A config that holds only this value."""
    for key in reversed(tuple(path)):
        value = {key: value}
    return tree.copied(value)
