"""Rank 0's charge of the run's folder, from taking its lock to writing the report."""

import logging
import os
import secrets
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.files import write_file
from expctl.core.timing import spending
from expctl.runs.monitor import Result
from expctl.runs.records import history, provenance
from expctl.runs.records.folder import (
    CONFIG,
    DETAILS,
    LOCK,
    PROVENANCE,
    REPORT,
    RESULTS,
    locked,
    model_locked,
    portable,
    read_record,
    write_record,
)
from expctl.runs.records.inputs import Inputs, path_hash
from expctl.runs.records.notes import Notes, noted
from expctl.runs.records.recorder import Recorder
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun, read_details, read_provenance

log = logging.getLogger(__name__)

RESERVED_BYTES = 2**18


@dataclass(frozen=True)
class RunStart:
    """What is known of a run when it starts."""

    folder: Path
    name: str
    seed: int
    began: float
    """When the run began, by `time.monotonic`."""
    config: Mapping[str, Any]
    config_text: str
    config_dir: str
    reads: Mapping[str, str]
    listings: Mapping[str, Callable[[], list[str]]]
    writes: Mapping[str, str]
    platform: Mapping[str, Any]
    """Versions, hardware, threads and ranks."""
    kept: list[Result] | None
    """When resuming, the results of the commands that are skipped, and of a training begun."""


class RunRecords:
    """Writes a run's config, provenance, results and report into its folder."""

    def __init__(self, start: RunStart, reserve: IO[bytes]) -> None:
        self._reserve = reserve
        self._start = start
        self.folder = folder = start.folder
        self.inputs = Inputs(start.reads.values(), start.writes.values(), start.listings)
        self._provenance = self._describe()
        seconds = 0.0
        self._details: dict[int, Mapping[str, Any]] = {}
        if start.kept is not None:
            self._provenance = _resumed(read_provenance(folder), self._provenance)
            with suppress(ExpctlError):
                seconds = read_record(folder / RESULTS).get("seconds", 0)
                self._details |= read_details(folder)
        else:
            # Whenever the process dies, results.json never describes another config than this.
            (folder / RESULTS).unlink(missing_ok=True)
            (folder / DETAILS).unlink(missing_ok=True)
        (folder / REPORT).unlink(missing_ok=True)
        write_file(folder / CONFIG, start.config_text)
        write_record(folder / PROVENANCE, self._provenance)
        self.recorder = Recorder(folder, start.kept or [], start.began - seconds)

    def keep_details(self, place: int, details: Mapping[str, Any]) -> None:
        """Store what is too long for results.json, of the result that will have this place."""
        self._details[place] = {"result": place, **details}
        write_record(self.folder / DETAILS, {"tests": list(self._details.values())}, None)

    def close(self, status: str, **more: Any) -> dict[str, Any]:
        """Record how the run ended, and give what results.json now holds."""
        self._reserve.close()
        more = provenance.without_variables(more, self._start.config_text)
        changed = {path: f"a file listed in {path}" for path in self.inputs.changed_lists()}
        changed |= {path: path for path in self.inputs.changed()}
        for what in changed.values() if status == "completed" else ():
            log.warning("%s changed during the run; provenance.json has its earlier hash", what)
        outputs = {path: path_hash(path) for path in self._start.writes.values()}
        self._provenance |= {
            "ended": provenance.now(),
            "outputs": self._files(self._start.writes, outputs),
            "changed_inputs": [key for key, path in self._start.reads.items() if path in changed],
        }
        # On a full disk the status is what matters most, but `completed` vouches for the rest.
        if status != "completed":
            self.recorder.save(status, **more)
        write_record(self.folder / PROVENANCE, self._provenance)
        record = self.recorder.save(status, **more)
        try:
            self._present(StoredRun(self.folder, self._provenance, record, status))
        except ExpctlError as error:
            log.warning("%s; `expctl report %s` makes the report", error, self.folder)
        return record

    def _present(self, run: StoredRun) -> None:
        from expctl.runs.report.writing import write_report

        with spending("saving"):
            write_report(self.folder / REPORT, run)
            self.recorder.events.add_hyperparameters(run.keys)
            for graph in list(run.graphs.values())[:1]:
                self.recorder.events.add_graph((n.name, n.op, n.inputs) for n in graph)

    def _describe(self) -> dict[str, Any]:
        start = self._start
        git = provenance.git_state(start.config_dir) or provenance.git_state(".")
        command_line = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
        inputs = self._files(start.reads, self.inputs.hashes)
        for key, path in start.reads.items():
            if path in self.inputs.listed_hashes:
                inputs[key]["listed_sha256"] = self.inputs.listed_hashes[path]
        return {
            "id": secrets.token_hex(8),
            "name": start.name,
            "started": provenance.now(),
            "command_line": provenance.without_variables(command_line, start.config_text),
            "working_dir": str(Path.cwd()),
            "config_dir": start.config_dir,
            "run_dir": os.path.abspath(self.folder),  # noqa: PTH100
            "seed": start.seed,
            **start.platform,
            "git": git,
            "inputs": inputs,
            "outputs": self._files(start.writes, dict.fromkeys(start.writes.values())),
            "config": start.config,
        }

    def _files(self, paths: Mapping[str, str], hashes: Mapping[str, str | None]) -> Any:
        files = {
            key: {"path": portable(path, self.folder), "sha256": hashes[path]}
            for key, path in paths.items()
        }
        return provenance.without_variables(files, self._start.config_text)


def _resumed(first: dict[str, Any], latest: dict[str, Any]) -> dict[str, Any]:
    """The first start's facts, with what was different at each later one."""
    current = ("config", "outputs", "working_dir", "config_dir", "run_dir")
    news = {k: v for k, v in latest.items() if k not in (*current, "id") and v != first.get(k)}
    resumes = [*first.get("resumes", []), {"started": latest["started"], **news}]
    kept = {key: value for key, value in first.items() if key not in ("ended", "format")}
    return kept | {key: latest[key] for key in current} | {"resumes": resumes}


@contextmanager
def keeping_records(start: RunStart, notes: Notes) -> Iterator[RunRecords]:
    """Lock the run's folder and begin its records. A `Refusal` in the block undoes both."""
    folder = start.folder
    real = folder.resolve()
    new = [path for path in (real, *real.parents) if not os.path.lexists(path)]
    _refuse_unwritable(start.writes, real)
    had_lock = (folder / LOCK).exists()
    with locked(folder), ExitStack() as held:
        archived = None
        try:
            earlier = history.read_records(folder)
        except OSError as error:
            raise Refusal.of("run_dir", f"cannot read in {folder}: {error.strerror}") from error
        try:
            for key, path in _models(start.writes).items():
                held.enter_context(model_locked(key, path))
            try:
                held.enter_context(noted(folder, notes))
                if start.kept is None:
                    archived = history.archive(folder, earlier)
                records = RunRecords(start, held.enter_context(_reserved_space(folder)))
            except (ExpctlError, OSError) as error:
                raise Refusal.of("run_dir", str(error)) from error
            yield records
        except Refusal:
            held.__exit__(*sys.exc_info())
            with suppress(OSError, ExpctlError):
                if new:
                    shutil.rmtree(new[0])
                    for parent in new[1:]:
                        parent.rmdir()
                else:
                    history.put_back(folder, earlier, archived)
                    if not earlier:
                        _remove_traces(folder, keep_lock=had_lock)
            raise


def _models(writes: Mapping[str, str]) -> dict[str, str]:
    """The models among the outputs, each under one of its keys."""
    models = {
        os.path.realpath(path).removesuffix(MODEL_SUFFIX): (key, path)
        for key, path in writes.items()
        if key.endswith("model_path")
    }
    return dict(models.values())


def _remove_traces(folder: Path, *, keep_lock: bool) -> None:
    """Leave a folder that held no run without what a later one would take for the user's files."""
    for rank_log in folder.glob("logs/rank[0-9]*.log"):
        rank_log.unlink()
    if not keep_lock:
        (folder / LOCK).unlink()
    (folder / "logs").rmdir()


def _refuse_unwritable(writes: Mapping[str, str], folder: Path) -> None:
    problems = []
    for key, path in writes.items():
        target = Path(path).resolve()
        parent = next(parent for parent in target.parents if parent.exists())
        ordinary = target.is_file() or not target.exists()
        if ordinary and not target.is_relative_to(folder) and not os.access(parent, os.W_OK):
            problems.append(Problem(key, f"cannot write {path}, because {parent} is read-only"))
    if problems:
        raise Refusal(problems)


@contextmanager
def _reserved_space(folder: Path) -> Iterator[IO[bytes]]:
    """A nameless file to give up at the end, so that a full disk has room to record the failure."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as reserve:
        reserve.write(bytes(RESERVED_BYTES))
        yield reserve
