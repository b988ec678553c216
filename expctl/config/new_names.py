"""Overrides of names that users choose, where the schema cannot tell a slip from a new name."""

import re
from collections.abc import Iterator, Sequence

from expctl.config import tree
from expctl.config.tree import Config, KeyPath
from expctl.core.errors import Problem, suggestion

_UNUSED = "is new, and nothing uses it"
_SECTIONS = {
    ("network", "nodes"): (),
    ("reader", "streams"): (),
    ("reader", "files"): ("train", "validation", "test"),
    ("reader", "holdout"): ("validation", "test"),
}
"""The mappings of the user's names, each with those that are used without being mentioned."""


def mistyped_vars(old: Config, new: Config, paths: Sequence[KeyPath]) -> Iterator[Problem]:
    """New vars that resemble old ones and that nothing uses, such as `hiden=512`."""
    for path in paths:
        if path[-2:-1] == ("vars",) and path[-1] not in (known := _siblings(old, path)):
            hint = suggestion(path[-1], known, 0.7)
            if hint and not _is_in_a_value(new, path):
                yield Problem(tree.dotted(path), _UNUSED + hint)


def unused_names(old: Config, new: Config, paths: Sequence[KeyPath]) -> Iterator[Problem]:
    """New nodes, streams and data sets. They get only a warning, as a later run may want them."""
    for typed in paths:
        start = 0 if typed[:2] in _SECTIONS else 1  # within a block
        section, path = typed[start : start + 2], typed[: start + 3]
        if section not in _SECTIONS or len(path) < start + 3:
            continue
        known = [*_siblings(old, path), *_SECTIONS[section]]
        if path[-1] in known or _is_in_a_value(new, path) or _is_another_key(new, path):
            continue
        hint = suggestion(path[-1], known)
        if hint or section != ("reader", "streams"):  # a saved model may be what uses a stream
            yield Problem(tree.dotted(path), _UNUSED + hint)


def _siblings(config: Config, path: KeyPath) -> list[str]:
    places = (tree.at(config, path[:-1]), tree.at(config, path[-3:-1]))  # a block inherits
    return [key for place in places if isinstance(place, dict) for key in place]


def _is_in_a_value(config: Config, path: KeyPath) -> bool:
    """Whether the last name of the path is a word of some other key's value."""
    word = re.compile(rf"\b{re.escape(path[-1])}\b")
    return any(
        word.search(str(value))
        for place, value in tree.leaves(config)
        if place[0] != "sweep" and place[: len(path)] != path
    )


def _is_another_key(config: Config, path: KeyPath) -> bool:
    """Whether the last name of the path is a key elsewhere, as a node is in `trace_nodes`."""
    places = (place for place, _ in tree.leaves(config) if place[: len(path)] != path)
    return any(path[-1] in place[1:] for place in places)
