"""Hashes of the files that a run reads and writes, and noticing when its inputs change."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.data.parsing.contents import Stamp, content_hash, hash_of


def path_hash(path: str | Path) -> str | None:
    """The SHA-256 of a file, or a hash of a folder's names and files. None for anything else."""
    top = Path(path)
    if top.is_file():
        return content_hash([str(path)], Stamp.of([str(path)]))
    files = sorted(
        file
        for parent, _, names in os.walk(top, followlinks=True)
        for name in names
        if not name.startswith(".") and (file := Path(parent, name)).is_file()
    )
    if not files:
        return None
    paths = [str(file) for file in files]
    names = [str(file.relative_to(top)) for file in files]
    return hash_of([names, content_hash(paths, Stamp.of(paths))])


class Inputs:
    """Files and folders as they were when the run began."""

    def __init__(
        self,
        reads: Iterable[str],
        writes: Iterable[str],
        listings: Mapping[str, Callable[[], list[str]]],
    ) -> None:
        self.hashes: Mapping[str, str | None] = {p: path_hash(p) for p in dict.fromkeys(reads)}
        self._listed: dict[str, list[str]] = {}
        for path in self.hashes.keys() & listings.keys():
            with suppress(ExpctlError):  # The command that reads the list says what is wrong.
                if files := listings[path]():
                    self._listed[path] = files
        self.listed_hashes = {path: self._listed_hash(path) for path in self._listed}
        """The hash of each list with its files. The reader needs it too, so it is made once."""
        replaced = {Path(path).resolve() for path in writes}
        self._watched = [path for path in self.hashes if Path(path).resolve() not in replaced]

    def _listed_hash(self, path: str) -> str:
        return content_hash(self._listed[path], Stamp.of(self._listed[path]))

    def changed(self) -> list[str]:
        """The inputs that are different now, unless the run itself replaces them."""
        return [path for path in self._watched if path_hash(path) != self.hashes[path]]

    def changed_lists(self) -> list[str]:
        """The lists whose files are different now, perhaps because a command wrote them."""
        return [p for p, before in self.listed_hashes.items() if self._listed_hash(p) != before]
