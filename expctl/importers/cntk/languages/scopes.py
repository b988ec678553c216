"""How BrainScript finds a name: in the enclosing records and calls, then in the library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expctl.core.errors import suggestion
from expctl.importers.cntk.languages.preparation import Context
from expctl.importers.cntk.library.values import Lazy
from expctl.importers.cntk.network.terms import Frame, Unsupported
from expctl.importers.cntk.source import Text


@dataclass(frozen=True)
class Library:
    """The standard names that begin with a prefix, such as `BS.Loop.`."""

    names: Mapping[str, Any]
    prefix: str = ""

    def get(self, name: str, others: Sequence[str] = ()) -> Any:
        full = self.prefix + name
        if full in self.names:
            return self.names[full]
        if any(known.startswith(f"{full}.") for known in self.names):
            return Library(self.names, f"{full}.")
        hint = suggestion(full, [*others, *self.names] if not self.prefix else [])
        raise Unsupported(
            f"{full} is not defined, or is one of CNTK's that cannot be converted{hint}"
        )


@dataclass(frozen=True)
class Scope:
    """Where an expression stands."""

    text: Text
    context: Context
    library: Library
    names: Mapping[str, Lazy]
    outer: Scope | None = None
    frame: Frame | None = None

    def within(
        self, names: Mapping[str, Lazy], frame: Frame | None = None, text: Text | None = None
    ) -> Scope:
        return Scope(
            text or self.text, self.context, self.library, names, self, frame or self.frame
        )

    def lookup(self, name: str) -> Any:
        scope: Scope | None = self
        while scope:
            if name in scope.names:
                return scope.names[name].get()
            scope = scope.outer
        return self.library.get(name, list(self.names))
