"""A run's folder: its name, its lock, and the versioned JSON files in it."""

import errno
import fcntl
import json
import math
import os
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file

CONFIG = "config.yaml"
PROVENANCE = "provenance.json"
RESULTS = "results.json"
METRICS = "metrics.jsonl"
DETAILS = "details.json"
REPORT = "report.html"
RECORDS = (CONFIG, PROVENANCE, RESULTS, METRICS, DETAILS, REPORT)
LOCK = ".lock"
FORMAT = 2


def new_folder(name: str) -> Path:
    """A path under `outputs/<name>/` that no other run has. It sorts by time and is not made."""
    safe_name = re.sub(r"[^\w.+-]+", "_", name)[:60].strip("._") or "experiment"
    return Path("outputs", safe_name, f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


def portable(path: str | Path, folder: Path) -> str:
    """A path as `${run_dir}/...` if it is in the run's folder, so that the folder can move."""
    inner, outer = Path(path).resolve(), folder.resolve()
    return f"${{run_dir}}/{inner.relative_to(outer)}" if inner.is_relative_to(outer) else str(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and keep other runs out. The system frees the lock if the process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / LOCK).open("a")
    except OSError as error:
        raise Refusal.of("run_dir", f"cannot write in {folder}: {error.strerror}") from error
    with lock:
        # `is_live` holds the lock for an instant, so one miss does not show that a run has it.
        for _attempt in range(20):
            if _acquire(lock.fileno(), fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise Refusal.of("run_dir", f"{folder} is in use by a run that is still going")
        yield


@contextmanager
def model_locked(key: str, model_path: str) -> Iterator[None]:
    """Keep other runs from writing this model. Leaves neither a lock nor an empty folder."""
    model = Path(model_path).absolute()
    path = model.with_name(f".{model.name.removesuffix('.safetensors')}.lock")
    new_folders = [folder for folder in model.parents if not os.path.lexists(folder)]
    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = path.open("a")
        except OSError as error:
            raise Refusal.of(key, f"cannot write beside {model_path}: {error.strerror}") from error
        with lock:
            if not _acquire(lock.fileno(), fcntl.LOCK_EX):
                message = f"{model_path} is in use by a run that is still going"
                raise Refusal.of(key, f"{message}; give each run its own, as under ${{run_dir}}")
            if not os.fstat(lock.fileno()).st_nlink:  # Its last holder has just removed it.
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
                    for folder in new_folders:
                        folder.rmdir()
            return


def is_live(folder: Path) -> bool:
    """Whether a process holds the folder's lock."""
    try:
        with (folder / LOCK).open() as lock:
            return not _acquire(lock.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _acquire(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        # Some cluster file systems have no locks; a run there goes on without one.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: a number that is not finite becomes null."""
    try:
        return json.dumps(value, allow_nan=False, indent=indent, default=_plain)
    except ValueError:
        return json.dumps(_finite(value), indent=indent)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else _finite(_plain(value))


def write_record(path: Path, record: Mapping[str, Any], indent: int | None = 1) -> None:
    """Store a JSON file under this version's format."""
    write_file(path, to_json({"format": FORMAT, **record}, indent) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` stored."""
    try:
        record = json.loads(path.read_bytes())
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ExpctlError(f"{path} is damaged: {error}") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ExpctlError(f"{path} was not written by expctl")
    if record["format"] > FORMAT:
        raise ExpctlError(
            f"{path} has format {record['format']}, from a newer expctl; this one reads {FORMAT}"
        )
    return record
