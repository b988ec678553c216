"""What the cache drops: entries that no file matches any more, and what is beyond its limit."""

import fcntl
import hashlib
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from expctl.core.errors import ExpctlError

log = logging.getLogger(__name__)

INDEX = "index.json"
DAY = 24 * 3600
DEFAULT_LIMIT = "20GB"
MISSING_DAYS = 7
"""How long an entry outlives its file, which may be copied to a node again for each job."""
MEMO_DAYS = 30

_MEMOS = ("hashes", "surveys")
_ENTRY = re.compile(r"[0-9a-f]{64}(\.part)?")
_OWN = re.compile(r"[0-9a-f]{64}(\.part|\.lock)?")
_SIZE = re.compile(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?")

State = Literal["matched", "missing", "changed", "unfinished"]


@dataclass(frozen=True)
class Entry:
    """One folder of the cache."""

    path: Path
    source: str
    size: int
    used: float
    state: State
    """What has become of the files from which it was read."""


def limit() -> int:
    """The most bytes that the cache keeps, as EXPCTL_CACHE_LIMIT says."""
    text = os.environ.get("EXPCTL_CACHE_LIMIT") or DEFAULT_LIMIT
    if not (size := _SIZE.fullmatch(text.strip().lower())):
        raise ExpctlError(f"EXPCTL_CACHE_LIMIT is {text!r}, not a size such as 500MB or 50GB")
    unit: int = (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " ")
    return int(float(size[1]) * unit)


def source_record(entry: Path, source: str) -> Path:
    """Where an entry notes one of its files. Copies of a file share the entry."""
    name = hashlib.sha256(os.fsencode(Path(source).absolute())).hexdigest()[:16]
    return entry / f"{name}.source"


def describe_source(source: str) -> bytes:
    return json.dumps([str(Path(source).absolute()), _stamp(source)]).encode()


def _stamp(path: str) -> list[int] | None:
    with suppress(OSError, ValueError):
        found = Path(path).stat()
        return [found.st_size, found.st_mtime_ns]
    return None


def _state(entry: Path, first_source: str) -> State:
    stamps = []
    for record in entry.glob("*.source"):
        with suppress(OSError, ValueError, TypeError):
            path, then = json.loads(record.read_bytes())
            stamps.append((then, _stamp(path)))
    if not stamps:  # It is of an earlier version, which noted only a path.
        return "matched" if _stamp(first_source) else "missing"
    if any(now and now == then for then, now in stamps):
        return "matched"
    return "changed" if all(now for _, now in stamps) else "missing"


def entries(versions: Sequence[Path]) -> list[Entry]:
    """What these folders hold, most recently used first."""
    found = []
    for path in (path for version in versions for path in version.glob("*/")):
        if not _ENTRY.fullmatch(path.name) or path.is_symlink() or path.parent.is_symlink():
            continue
        with suppress(OSError):  # Another process may be replacing it.
            size = sum(file.stat().st_size for file in path.iterdir())
            try:
                source = str(json.loads((path / INDEX).read_bytes())["source"])
                used, state = (path / INDEX).stat().st_mtime, _state(path, source)
            except (OSError, ValueError, TypeError, KeyError):
                source, used, state = "(unfinished)", path.stat().st_mtime, "unfinished"
            found.append(Entry(path, source, size, used, state))
    return sorted(found, key=lambda entry: -entry.used)


@contextmanager
def _unshared(entry: Entry) -> Iterator[None]:
    """Keep the entry's writer and readers out, or raise `OSError` if it has any."""
    from filelock import FileLock

    with FileLock(entry.path.with_suffix(".lock"), timeout=0, mode=0o600), ExitStack() as held:
        for array in entry.path.glob("*.bin"):
            fcntl.flock(held.enter_context(array.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def is_in_use(entry: Entry) -> bool:
    with suppress(OSError), _unshared(entry):
        return False
    return True


def drop(entry: Entry) -> bool:
    """Remove an entry, unless some process is writing it or has it mapped."""
    with suppress(OSError), _unshared(entry):
        # One rename, so that no reader finds half of it and takes it for damaged.
        if (aside := entry.path.with_suffix(".part")) != entry.path:
            shutil.rmtree(aside, ignore_errors=True)
            entry.path.rename(aside)
        shutil.rmtree(aside, ignore_errors=True)
        return True
    return False


def trim(versions: Sequence[Path], most: int) -> None:
    """Drop what no file matches, and then the least recently used until `most` bytes do."""
    now = time.time()

    def is_stale(entry: Entry) -> bool:
        if entry.state == "missing":
            return now - entry.used > MISSING_DAYS * DAY
        return entry.state != "matched"

    kept = [entry for entry in entries(versions) if not (is_stale(entry) and drop(entry))]
    total = sum(entry.size for entry in kept)
    for entry in reversed(kept):
        if total > most and drop(entry):
            total -= entry.size
            log.info("The cache is full, and drops %s; see EXPCTL_CACHE_LIMIT.", entry.source)
    for memo in (path for version in versions for path in _memos(version)):
        with suppress(OSError):
            if _OWN.fullmatch(memo.name) and now - memo.stat().st_mtime > MEMO_DAYS * DAY:
                memo.unlink()


def _memos(version: Path) -> list[Path]:
    return [path for name in _MEMOS for path in (version / name).glob("*")]


def _contents(version: Path) -> list[Path]:
    return [*(path for path in version.glob("*") if path.name not in _MEMOS), *_memos(version)]


def holds_only_cache(version: Path) -> bool:
    """A user's own folder may be named `data-v2` too."""
    return all(_OWN.fullmatch(path.name) for path in _contents(version))


def empty(version: Path) -> None:
    """Remove what expctl put in the folder, and the folder if that was all."""
    own = [path for path in _contents(version) if _OWN.fullmatch(path.name)]
    for path in own:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for folder in (*(version / name for name in _MEMOS), version) if own else ():
        with suppress(OSError):  # It is not empty.
            folder.rmdir()
