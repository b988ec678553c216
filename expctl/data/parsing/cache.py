"""Parsed files, kept on disk and memory-mapped: one folder of raw arrays for each."""

import errno
import fcntl
import hashlib
import json
import logging
import os
import shutil
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import platformdirs

from expctl.core.streams import Array
from expctl.data.parsing import trimming
from expctl.data.parsing.parsed import Memory, Notes, Origin, Parsed, Sink
from expctl.data.parsing.trimming import INDEX, Entry

log = logging.getLogger(__name__)

VERSION = 6
"""Raise it when the layout or any parser's result changes. Each version has its own folder."""
SMALL = 1 << 20
"""Files of fewer bytes are kept in memory only."""
CLOCK_TICK = 2.0
"""A file younger than this many seconds could change again and keep its time stamp."""

_MOST_IN_MEMORY = 32
_in_memory: OrderedDict[str, Parsed] = OrderedDict()
_intact: set[tuple[object, ...]] = set()


def folder() -> Path:
    root = os.environ.get("EXPCTL_CACHE") or platformdirs.user_cache_dir("expctl")
    return Path(root).expanduser() / f"data-v{VERSION}"


def private_folder() -> Path:
    """`folder`, made so that only its owner can read it, as are those of earlier versions."""
    folder().parent.mkdir(0o700, parents=True, exist_ok=True)
    folder().mkdir(0o700, exist_ok=True)
    if folder().stat().st_uid != os.geteuid():
        raise PermissionError("it belongs to another user")
    # A folder that the user has named may hold other things, whose readers are not ours to change.
    roots = [] if os.environ.get("EXPCTL_CACHE") else [folder().parent]
    for each in (*roots, *_versions()):
        is_open = (found := each.stat()).st_mode & 0o077 and found.st_uid == os.geteuid()
        if is_open and (each in (*roots, folder()) or trimming.holds_only_cache(each)):
            each.chmod(0o700)
    return folder()


def open_private(path: Path, mode: str) -> IO[bytes]:
    """Open a file of the cache for writing."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def fetch(key: str, source: str, size: int, parse: Callable[[Sink], Notes]) -> Parsed:
    """What `parse` gives, which is called only if no process has kept it under this key."""
    return replace(_fetch(key, source, size, parse), origin=Origin(key, source, size))


def derived(origin: Origin | None, recipe: Any, make: Callable[[Sink], Notes]) -> Parsed:
    """What `make` computes from a parsed file and a JSON `recipe` alone, kept as that file is."""
    if origin is None:
        return _made_in_memory(make)
    key = hashlib.sha256(json.dumps([origin.key, recipe], sort_keys=True).encode()).hexdigest()
    return fetch(key, origin.path, origin.size, make)


def _made_in_memory(make: Callable[[Sink], Notes]) -> Parsed:
    memory = Memory()
    notes = make(memory)
    return Parsed(memory.arrays(), notes)


def _fetch(key: str, source: str, size: int, parse: Callable[[Sink], Notes]) -> Parsed:
    if key not in _in_memory and size >= SMALL:
        try:
            return _from_disk(private_folder() / key, source, parse)
        except (OSError, NotImplementedError) as error:
            log.warning(
                f"cannot write the cache in {folder().parent} "
                f"({getattr(error, 'strerror', None) or error}), so {source} is kept in memory; "
                "EXPCTL_CACHE names another folder"
            )
    if key not in _in_memory:
        _in_memory[key] = _made_in_memory(parse)
        if len(_in_memory) > _MOST_IN_MEMORY:
            _in_memory.popitem(last=False)
    _in_memory.move_to_end(key)
    return _in_memory[key]


def _from_disk(entry: Path, source: str, parse: Callable[[Sink], Notes]) -> Parsed:
    limit, parsed = trimming.limit(), _load(entry)
    is_new = parsed is None
    parsed = parsed or _parsed_once(entry, source, parse)
    with suppress(OSError), open_private(trimming.source_record(entry, source), "wb") as file:
        file.write(trimming.describe_source(source))
    if is_new:
        trimming.trim(_versions(), limit)
    return parsed


def _parsed_once(entry: Path, source: str, parse: Callable[[Sink], Notes]) -> Parsed:
    from filelock import FileLock

    with FileLock(entry.with_suffix(".lock"), mode=0o600):
        if parsed := _load(entry):  # Another process was first.
            return parsed
        if entry.exists():
            log.warning(f"the cache of {source} is damaged; reading the file again")
            shutil.rmtree(entry)
        _write(entry, source, parse)
        if parsed := _load(entry):
            return parsed
    raise OSError("it was removed at once")


def _write(entry: Path, source: str, parse: Callable[[Sink], Notes]) -> None:
    scratch = entry.with_suffix(".part")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(0o700)
    try:
        files = _Files(scratch)
        notes = parse(files)
        index: dict[str, Any] = {"source": str(Path(source).absolute()), "arrays": files.index}
        index["notes"] = asdict(notes)
        with open_private(scratch / INDEX, "wb") as file:
            file.write(json.dumps(index | {"crc32": _index_checksum(index)}).encode())
        scratch.rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class _Files:
    def __init__(self, place: Path) -> None:
        self._place = place
        self.index: dict[str, dict[str, Any]] = {}

    def append(self, name: str, piece: Array) -> None:
        new = {"file": f"{len(self.index)}.bin", "type": piece.dtype.str, "shape": [0]}
        array = self.index.setdefault(name, new)
        array["shape"] = [array["shape"][0] + len(piece), *piece.shape[1:]]
        content = np.ascontiguousarray(piece, array["type"]).reshape(-1).data
        array["crc32"] = zlib.crc32(content, array.get("crc32", 0))
        with open_private(self._place / array["file"], "ab") as file:
            file.write(content)


def _load(entry: Path) -> Parsed | None:
    """What a cache entry holds; None if it is missing or damaged."""
    try:
        index = json.loads((entry / INDEX).read_bytes())
        if index.pop("crc32") != _index_checksum(index):
            return None
        arrays = {name: _map(entry, **array) for name, array in index["arrays"].items()}
        parsed = Parsed(arrays, Notes(**index["notes"]))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
    with suppress(OSError):
        (entry / INDEX).touch()
    return parsed


def _index_checksum(index: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(index).encode())


def _is_intact(path: Path, crc32: int) -> bool:
    """A process reads each array through once for this, and again only if its file changes."""
    found = path.stat()
    stamp = (path, crc32, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
    if stamp not in _intact:
        checksum = 0
        with path.open("rb", buffering=0) as file:
            while piece := file.read(1 << 18):
                checksum = zlib.crc32(piece, checksum)
        if checksum != crc32:
            return False
        if time.time() - found.st_ctime > CLOCK_TICK:
            _intact.add(stamp)
    return True


def _map(entry: Path, file: str, type: str, shape: list[int], crc32: int) -> Array:
    kind = np.dtype(type)
    if kind.hasobject or (entry / file).stat().st_size != prod(shape) * kind.itemsize:
        raise ValueError(file)
    if not _is_intact(entry / file, crc32):
        raise ValueError(file)
    if not prod(shape):
        return np.zeros(shape, kind)
    with (entry / file).open("rb") as opened:
        try:  # The lock lasts as long as the mapping, and keeps the entry from being trimmed.
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):  # Other errors: there are no locks.
                raise
        return np.asarray(np.memmap(opened, kind, "r", shape=tuple(shape)))


def _versions() -> list[Path]:
    return [path for path in folder().parent.glob("data-v*/") if path.name[6:].isdecimal()]


def entries() -> list[Entry]:
    """What the cache holds, of any version, most recently used first."""
    return trimming.entries(_versions())


def clear() -> None:
    """Remove all that expctl put in the cache. Runs keep the data that they have open."""
    _in_memory.clear()
    for version in _versions():
        trimming.empty(version)
