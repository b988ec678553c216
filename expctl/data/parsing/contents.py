"""What files hold, as one hash that is cheap to get again, and whether they have changed."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expctl.core.files import digest
from expctl.core.progress import bar
from expctl.data.parsing import cache

log = logging.getLogger(__name__)


def hash_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Stamp:
    """What the file system says of some files."""

    mark: str
    size: int
    changed: float

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Stamp":
        mark, size, changed = hashlib.sha256(), 0, 0.0
        for path in paths:
            facts = None
            with suppress(OSError, ValueError):
                found = Path(path).stat()
                facts = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
                size, changed = size + found.st_size, max(changed, found.st_ctime)
            mark.update(ascii((path, facts)).encode())
        return cls(mark.hexdigest(), size, changed)


def content_hash(paths: Sequence[str], stamp: Stamp) -> str:
    """The hash of the files' bytes; of one, its SHA-256. Remembered while their stamp holds."""
    worth_keeping = stamp.size >= cache.SMALL and time.time() - stamp.changed > cache.CLOCK_TICK
    memo = None
    if worth_keeping:
        with suppress(OSError, ValueError):
            memo = cache.private_folder() / "hashes" / stamp.mark
            if len(known := memo.read_text("ascii")) == 64:
                return known
    parts = []
    with bar(f"hashing {Path(paths[0]).name}", len(paths)) as advance:
        for path in paths:
            try:
                parts.append(digest(path))
            except (OSError, ValueError):
                parts.append("unreadable")  # The parser says why.
            advance(1)
    whole = parts[0] if len(parts) == 1 else hash_of(parts)
    if memo and Stamp.of(paths) == stamp:
        with suppress(OSError):  # A memo that is cut short has the wrong length, and is not used.
            memo.parent.mkdir(0o700, exist_ok=True)
            with cache.open_private(memo, "wb") as file:
                file.write(whole.encode())
    return whole


class Watch:
    """Says once when files change under a command, which has its own copy of their records."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._stamps = {path: self._look(path) for path in paths if Path(path).is_file()}

    def __call__(self) -> None:
        for path, stamp in list(self._stamps.items()):
            if self._look(path) != stamp and self._stamps.pop(path, None):
                log.warning(f"{path} changed during the run; this command keeps the data it read")

    @staticmethod
    def _look(path: str) -> tuple[int, int] | None:
        try:
            found = Path(path).stat()
        except OSError:
            return None
        return found.st_size, found.st_mtime_ns
