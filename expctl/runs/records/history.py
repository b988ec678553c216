"""The runs that used a folder before, whose records are kept in `earlier/<number>/`."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file
from expctl.runs.records.folder import (
    CONFIG,
    DETAILS,
    METRICS,
    PROVENANCE,
    RECORDS,
    RESULTS,
    locked,
    read_record,
)
from expctl.runs.records.inputs import path_hash
from expctl.runs.records.stored import StoredRun, open_run

_EARLIER = "earlier"


def holds_run(folder: Path) -> bool:
    """Whether the folder's records are expctl's, even damaged ones, and not the user's own."""
    with suppress(ExpctlError):
        return "config_dir" in read_record(folder / PROVENANCE)
    return all((folder / name).exists() for name in (PROVENANCE, ".lock", "logs/rank0.log"))


def read_records(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in RECORDS if (folder / name).exists()}


def archive(folder: Path, records: Mapping[str, bytes]) -> Path | None:
    """Keep the records that a new run replaces, and give their folder."""
    if not records:
        return None
    place = folder / _EARLIER / str(max(_numbers(folder), default=0) + 1)
    for name, content in records.items():
        write_file(place / name, content)
    return place


def put_back(folder: Path, records: Mapping[str, bytes], archived: Path | None) -> None:
    """Make these the folder's records again, and undo their `archive`."""
    for name in RECORDS:
        if name in records:
            write_file(folder / name, records[name])
        else:
            (folder / name).unlink(missing_ok=True)
    if archived is not None:
        shutil.rmtree(archived)
        with suppress(OSError):
            archived.parent.rmdir()


def _numbers(folder: Path) -> list[int]:
    names = (path.name for path in (folder / _EARLIER).glob("*"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def runs_in(folder: Path) -> Iterator[tuple[Path, StoredRun]]:
    """Each run that used the folder, latest first, with the place of its records."""
    for place in (folder, *(folder / _EARLIER / str(number) for number in _numbers(folder))):
        try:
            run = open_run(place)
        except ExpctlError:
            continue
        yield place, StoredRun(folder, run.provenance, run.record, run.status)


def displaced_training(folder: Path, *, finished_too: bool) -> Path | None:
    """The records of the latest unfinished training, if runs of other commands came after it."""
    trained_since: set[str] = set()
    for place, run in runs_in(folder):
        models = {file["path"] for file in run.trained_models().values()}
        if models and not models & trained_since and (finished_too or run.status != "completed"):
            return None if place == folder else place
        trained_since |= models
    return None


@contextmanager
def brought_back(folder: Path, place: Path) -> Iterator[None]:
    """Make an earlier run the folder's own again. A `Refusal` from the block undoes that."""
    with locked(folder):
        current, earlier = read_records(folder), read_records(place)
        archived = archive(folder, current)
        # Until the provenance is replaced, the earlier run is still found as a displaced one.
        for name in (RESULTS, METRICS, DETAILS, CONFIG, PROVENANCE):
            if name in earlier:
                write_file(folder / name, earlier[name])
            else:
                (folder / name).unlink(missing_ok=True)
    try:
        yield
    except Refusal:
        with suppress(OSError, ExpctlError), locked(folder):
            put_back(folder, current, archived)
        raise


class RecordedOutputs:
    """The files that the runs in a folder have written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def _hashes(self) -> dict[str, set[str | None]]:
        """The recorded hashes by real path; None for a run that died before it recorded one."""
        hashes: dict[str, set[str | None]] = {}
        for _, run in runs_in(self._folder):
            for file in run.provenance["outputs"].values():
                if file["sha256"] or "ended" not in run.provenance:
                    path = os.path.realpath(run.locate(file["path"]))
                    hashes.setdefault(path, set()).add(file["sha256"])
        return hashes

    def __contains__(self, path: str) -> bool:
        return os.path.realpath(path) in self._hashes

    def is_unchanged(self, path: str) -> bool:
        hashes = self._hashes.get(os.path.realpath(path), set())
        return bool(hashes) and (None in hashes or path_hash(path) in hashes)
