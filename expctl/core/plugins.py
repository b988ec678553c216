"""Tables of actions, formats and ops, which other packages extend through entry points."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import metadata
from typing import TypeVar

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Name to object, for the built-in ones and the entry points of one group.

    An entry point hides a built-in of its name, and comes first when names are listed.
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
        installed = {e.name: e for e in metadata.entry_points(group=self._group)}
        return installed | {name: e for name, e in self._built_in.items() if name not in installed}

    def __getitem__(self, name: str) -> T:
        loaded: T = self._all[name].load()
        return loaded

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._all

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
