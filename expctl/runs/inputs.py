"""Hashes of the files that a run reads, and noticing when they change under it."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from expctl.core.files import digest
from expctl.core.progress import bar

SETTLED_NS = 2 * 10**9
"""A file written more recently could be written again within one tick of its clock."""

_known: dict[tuple[int, ...], str] = {}


def content_hash(path: str | Path) -> str | None:
    """The SHA-256 of a file, or of a folder's names and files. None if it cannot be read."""
    top = Path(path)
    try:
        if not top.is_dir():
            return _file_hash(top)
        files = sorted(_files_under(top))
        listing = hashlib.sha256()
        with bar(f"hashing {top.name}", len(files)) as advance:
            for file in files:
                listing.update(os.fsencode(f"{_file_hash(file)} {file.relative_to(top)}\n"))
                advance(1)
    except OSError:
        return None
    return listing.hexdigest()


def _files_under(top: Path) -> Iterable[Path]:
    for parent, _, names in os.walk(top, followlinks=True):
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _file_hash(path: Path) -> str | None:
    """A file is read once in a process, until its times or size change."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        return None
    identity = (
        status.st_dev,
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    if identity in _known:
        return _known[identity]
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    content = digest(path)
    if settled:
        _known[identity] = content
    return content


class Inputs:
    """Files by their config keys, as they were when the run began."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = paths
        self.hashes = {path: content_hash(path) for path in dict.fromkeys(paths.values())}

    def changed(self, among: Iterable[str]) -> list[str]:
        paths = dict.fromkeys(among)
        return [p for p in paths if p in self.hashes and content_hash(p) != self.hashes[p]]
