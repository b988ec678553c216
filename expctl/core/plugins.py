"""Tables of actions, formats and ops, which other packages extend through entry points."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import metadata
from typing import TypeVar

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Name to object, for the built-in ones and the entry points of one group.

    An object is imported only when it is asked for, which keeps start-up short.
    """

    def __init__(self, group: str, built_in: Mapping[str, str]) -> None:
        """`built_in` maps names to `module:attribute`, as an entry point does."""
        self._group = group
        self._built_in = {
            name: metadata.EntryPoint(name, target, group) for name, target in built_in.items()
        }

    @cached_property
    def _all(self) -> dict[str, metadata.EntryPoint]:
        installed = metadata.entry_points(group=self._group)
        return self._built_in | {e.name: e for e in installed if e.name not in self._built_in}

    def __getitem__(self, name: str) -> T:
        loaded: T = (self._built_in.get(name) or self._all[name]).load()
        return loaded

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._all

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
