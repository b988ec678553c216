"""Runs as their folders hold them, whether going, finished or dead."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expctl.core.errors import ExpctlError
from expctl.runs.monitor import Result
from expctl.runs.records.folder import DETAILS, PROVENANCE, RESULTS, is_live, read_record
from expctl.runs.records.notes import Notes, shown_notes
from expctl.runs.records.results import flatten, scored_rows, scores

if TYPE_CHECKING:
    from expctl.graph.graph import Graph

MODEL_SUFFIX = ".safetensors"
_PROVENANCE_TYPES = {
    **dict.fromkeys(("name", "started", "working_dir", "config_dir", "run_dir"), str),
    **dict.fromkeys(("config", "inputs", "outputs", "versions", "hardware"), dict),
}


@dataclass(frozen=True)
class StoredRun:
    """A run, as read from its folder."""

    folder: Path
    provenance: dict[str, Any]
    record: dict[str, Any]
    """What results.json holds."""
    status: str
    """The recorded status, or `died` if the process ended without recording one."""

    @property
    def name(self) -> str:
        return str(self.provenance["name"])

    @property
    def results(self) -> list[Result]:
        return list(self.record["results"])

    @property
    def latest(self) -> dict[str, Any]:
        """provenance.json as of the last time that the run was started or resumed."""
        return {**self.provenance, **self.provenance.get("resumes", [{}])[-1]}

    @cached_property
    def scores(self) -> dict[str, float]:
        return scores(self.results)

    @cached_property
    def keys(self) -> dict[str, Any]:
        """The config by dotted keys, with the seed even if it was left to its default."""
        keys = {"seed": self.provenance.get("seed"), **flatten(self.provenance["config"])}
        return {key: value for key, value in keys.items() if key != "run_dir"}

    @cached_property
    def notes(self) -> Notes:
        return shown_notes(self.folder)

    @cached_property
    def details(self) -> dict[int, dict[str, Any]]:
        """What each test stored for reports and comparisons, by its place among the results."""
        return read_details(self.folder)

    def details_of(self, command: str) -> dict[str, Any]:
        """The details of the entry from which a command has its scores; empty if it has none."""
        places = [
            place
            for place, entry in enumerate(self.results)
            if entry["command"] == command and scored_rows(entry)
        ]
        return self.details.get(places[-1], {}) if places else {}

    def locate(self, path: str) -> Path:
        """Where a path of provenance.json is now."""
        if path.startswith("${run_dir}/"):
            return self.folder / path.removeprefix("${run_dir}/")
        path = re.sub(r"\$\{oc\.env:(\w+)\}", lambda name: os.environ.get(name[1], name[0]), path)
        places = [folder / path for folder, _ in self.origins()]
        return next((place for place in places if place.exists()), places[0])

    def origins(self) -> list[tuple[Path, Path]]:
        then = (Path(self.provenance[key]) for key in ("working_dir", "config_dir", "run_dir"))
        return origins(self.folder, *then)

    def results_in(self, folder: Path) -> list[Result]:
        """The results, with their files, such as the best model of `cv`, under this new name."""
        work, was = self.provenance["working_dir"], self.provenance["run_dir"]

        def moved(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {name: moved(item, name) for name, item in value.items()}
            if isinstance(value, list):
                return [moved(item, key) for item in value]
            if isinstance(value, str) and key.endswith(
                ("path", "model", "files", "from", "predictions")
            ):
                path = Path(os.path.normpath(Path(work, value)))
                return str(folder / path.relative_to(was)) if path.is_relative_to(was) else value
            return value

        return [moved(entry, "") for entry in self.results]

    def trained_models(self) -> dict[str, Any]:
        """The entries of `outputs` that are a command's own `model_path`."""
        outputs = self.provenance["outputs"].items()
        return {key: file for key, file in outputs if key.endswith(".model_path")}

    def models(self, role: str = "outputs") -> dict[str, Path]:
        """The model files among the `outputs` or `inputs` that still exist, by config key."""
        # Until its training ends, the model at a `model_path` is that of the training before.
        ended = {
            f"{e['command']}.model_path" for e in self.results if e.get("status") == "completed"
        }
        unmade = self.trained_models().keys() - ended if role == "outputs" else set()
        files = [(k, f) for k, f in self.provenance.get(role, {}).items() if k not in unmade]
        paths = {k: self.locate(f["path"]) for k, f in files if f["path"].endswith(MODEL_SUFFIX)}
        return {key: path for key, path in paths.items() if path.is_file()}

    @cached_property
    def graphs(self) -> dict[Path, "Graph"]:
        """Each different graph among the models that were written, or else read."""
        from expctl.graph.model import read_outline

        graphs: dict[Path, Graph] = {}
        for path in [*self.models().values()] or [
            *self._epoch_files(),
            *self.models("inputs").values(),
        ]:
            with suppress(ExpctlError):
                if (graph := read_outline(path).graph) not in graphs.values():
                    graphs[path] = graph
        return graphs

    def _epoch_files(self) -> list[Path]:
        """One saved epoch, for a run that did not get as far as a final model."""
        return list(islice(self.folder.glob(f"*.epoch*[0-9]{MODEL_SUFFIX}"), 1))


def origins(folder: Path, work: Path, config: Path, run: Path) -> list[tuple[Path, Path]]:
    """Where the working folder and `${config_dir}` may be, now that `run` is at `folder`.

    Likeliest first: they moved along with it, or stayed, or the current folder took their place.
    """
    places = [work, Path.cwd()]
    if run.is_relative_to(work):
        steps, here = run.relative_to(work).parts, folder.resolve()
        if steps and here.parts[-len(steps) :] == steps:
            places.insert(0, here.parents[len(steps) - 1])
    pairs = []
    for place in filter(os.path.isdir, places):
        moved = Path(os.path.normpath(place / os.path.relpath(config, work)))
        options = (moved, config) if config.is_relative_to(work) else (config, moved)
        pairs += [(place, option) for option in options]
    return list(dict.fromkeys(pairs))


def is_run(folder: Path) -> bool:
    return (folder / PROVENANCE).is_file()


def open_run(folder: str | Path) -> StoredRun:
    folder = Path(folder).expanduser()
    if not is_run(folder):
        raise ExpctlError(_not_a_run(folder))
    provenance = read_provenance(folder)
    for key, kind in _PROVENANCE_TYPES.items():
        if not isinstance(provenance.get(key), kind):
            raise ExpctlError(f"{folder / PROVENANCE} is damaged: it has no {key}")
    record, dead = _read_results(folder), False
    if record["status"] == "running" and not is_live(folder):
        # The run may have ended in good order since its results were read.
        record = _read_results(folder)
        dead = record["status"] == "running"
    run = StoredRun(folder, provenance, record, "died" if dead else record["status"])
    try:
        sum(run.scores.values())
    except (TypeError, AttributeError) as error:
        raise ExpctlError(f"{folder / RESULTS} is damaged: a score is not a number") from error
    return run


def read_provenance(folder: Path) -> dict[str, Any]:
    """provenance.json, without the text of uncommitted changes that format 1 stored."""
    provenance = read_record(folder / PROVENANCE)
    for facts in (provenance, *provenance.get("resumes", ())):
        if isinstance(facts, dict) and isinstance(facts.get("git"), dict):
            facts["git"].pop("diff", None)
    return provenance


def read_details(folder: Path) -> dict[int, dict[str, Any]]:
    path = folder / DETAILS
    tests = read_record(path).get("tests") if path.exists() else []
    if not isinstance(tests, list) or not all(isinstance(t, dict) and "result" in t for t in tests):
        raise ExpctlError(f"{path} is damaged: it has no list of tests")
    return {test["result"]: test for test in tests}


def _read_results(folder: Path) -> dict[str, Any]:
    path = folder / RESULTS
    record = read_record(path) if path.exists() else {"status": "running", "results": []}
    entries = record.get("results")
    if not isinstance(record.get("status"), str) or not isinstance(entries, list):
        raise ExpctlError(f"{path} is damaged: it has no status or no results")
    if not all(isinstance(e, dict) and {"command", "action"} <= e.keys() for e in entries):
        raise ExpctlError(f"{path} is damaged: a result names no command")
    return record


def _not_a_run(folder: Path) -> str:
    if not folder.exists():
        return f"there is no folder {folder}"
    if folder.is_file():
        return f"{folder} is a file; give a run's folder, as `expctl runs` lists them"
    if inside := max(run_folders([folder]), default=None):
        return f"{folder} is not a run's folder, but holds some, such as {inside}"
    return f"{folder} is not a run's folder: it has no {PROVENANCE}"


def run_folders(roots: Iterable[Path]) -> Iterator[Path]:
    """Every run's folder at or under the roots, a sweep's trials too."""
    for root in roots:
        if is_run(root):
            yield root
            continue
        for parent, children, _ in os.walk(root):
            children[:] = sorted(name for name in children if not name.startswith("."))
            found = {name for name in children if is_run(Path(parent, name))}
            yield from (Path(parent, name) for name in children if name in found)
            children[:] = [name for name in children if name not in found]
