"""Removing a run's surplus, file by file and under the locks that a run would take."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from expctl.cleaning.surplus import Surplus
from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.records.folder import LOCK, PROVENANCE, RESULTS, is_live, locked, model_locked
from expctl.runs.records.trials import sweep_of

Stamps = Mapping[Path, tuple[int, int, int] | None]


def stamps_of(surplus: Surplus) -> Stamps:
    """What tells whether the run's files or records have changed since."""
    stamps: dict[Path, tuple[int, int, int] | None] = {}
    for path in (
        *surplus.files,
        *surplus.models,
        *(surplus.folder / x for x in (PROVENANCE, RESULTS)),
    ):
        stamps[path] = None
        with suppress(OSError):
            found = path.lstat()
            stamps[path] = found.st_ino, found.st_size, found.st_mtime_ns
    return stamps


def remove(surplus: Surplus, shown: Stamps) -> None:
    """Remove the files, or raise `ExpctlError` if the run is not as it was when they were shown."""
    folder, changed = surplus.folder, ExpctlError("it has changed meanwhile")
    if stamps_of(surplus) != shown:
        raise changed
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder))
            for model in surplus.models:
                held.enter_context(model_locked("model_path", str(model)))
        except Refusal as refusal:
            raise ExpctlError(refusal.problems[0].message) from refusal
        if stamps_of(surplus) != shown or ((sweep := sweep_of(folder)) and is_live(sweep)):
            raise changed
        for path in surplus.files:
            path.unlink(missing_ok=True)
    if surplus.is_whole_run:
        (folder / LOCK).unlink(missing_ok=True)
    parents = {p for file in surplus.files for p in file.parents if p.is_relative_to(folder)}
    for parent in sorted(parents - {Path.cwd()}, reverse=True):
        with suppress(OSError):  # It is not empty.
            parent.rmdir()
