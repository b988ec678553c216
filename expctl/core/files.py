"""Files that are replaced whole or not at all, and their hashes."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from expctl.core.errors import ExpctlError

YAML_SUFFIXES = (".yaml", ".yml")


def is_special(path: Path) -> bool:
    """Whether it is a pipe or a device, which a file must not replace. /dev/stdout always is."""
    if path.is_dir() or not path.exists():
        return False
    return not path.is_file() or path.absolute().parent in (Path("/dev"), Path("/dev/fd"))


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without an error."""
    target = Path(path)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if is_special(target):
            raise ExpctlError(f"cannot write {target}: it is a pipe or a device, not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise ExpctlError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def replacing_folder(path: str | Path) -> Iterator[Path]:
    """Like `replacing`, for a folder that the block makes. The old one is deleted last."""
    try:
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
            yield Path(scratch, "new")
            if target.exists():
                shutil.move(target, Path(scratch, "old"))
            shutil.move(Path(scratch, "new"), target)
    except OSError as error:
        raise ExpctlError(f"cannot write {path}: {error.strerror or error}") from error


def write_file(path: str | Path, content: str | bytes) -> None:
    """Replace a file atomically; text is UTF-8."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def append_file(path: Path, content: str | bytes) -> None:
    """Add to a journal, whose readers must bear with a last entry that a kill cut short."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise ExpctlError(f"cannot write {path}: {error.strerror or error}") from error


def digest(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
