"""The files that runs, sweeps, experiment files and links refer to. In doubt, a text is a path."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob, has_magic
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.core.files import YAML_SUFFIXES, digest
from expctl.runs.records.folder import CONFIG, read_record
from expctl.runs.records.history import runs_in
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun, is_run, origins
from expctl.runs.records.trials import SWEEP, is_sweep, sweep_of
from expctl.training.checkpoints.model_files import checkpoint_folder, saved_epochs

_BESIDE = 2
"""How many levels are searched of the folder that holds a run, which may be anyone's home."""
_PATH_IN_YAML = re.compile(r"""(?:\$\{[\w.:]+\}|[^\s'",\[\]{}])+|(?<=['"])[^'"\n]+(?=['"])""")
_VARIABLE = re.compile(r"\$\{oc\.env:\s*(\w+)\s*(?:,\s*([^}]*))?\}")
_INTERPOLATION = re.compile(r"\$\{[^${}]*\}")


class References:
    """Who needs which file, as far as can be seen from some runs and from the current folder."""

    def __init__(self, roots: Iterable[Path], runs: Iterable[StoredRun]) -> None:
        self._users: dict[Path, set[Path]] = defaultdict(set)
        self._seen: set[Path] = set()
        self._resolved: dict[tuple[Path, str], list[Path]] = {}
        self._by_hash: dict[str, list[StoredRun]] = defaultdict(list)
        """The runs that read a model through a variable, which may be another here, or none."""
        runs = list(runs)
        homes = {Path.cwd(), *(place for run in runs for pair in run.origins() for place in pair)}
        for root in {*roots, *(home / "outputs" for home in homes)}:
            self._search(root.resolve(), None)
        beside = {(sweep_of(run.folder) or run.folder.resolve()).parent for run in runs}
        for folder in beside | homes:
            self._search(folder.resolve(), _BESIDE)
        for run in runs if self._by_hash else ():
            self._match_hashes(run)

    def users_of(self, path: Path) -> set[Path]:
        """The folders of the runs, and the files, that refer to a path with no link in it."""
        return self._users.get(path, set())

    def _search(self, top: Path, depth: int | None) -> None:
        for name, children, files in os.walk(top):
            folder = Path(name)
            if folder not in self._seen:
                self._seen.add(folder)
                self._read(folder, [*files, *children])
            at_end = depth is not None and len(folder.parts) - len(top.parts) >= depth
            children[:] = [] if at_end else [x for x in children if not x.startswith(".")]

    def _read(self, folder: Path, names: list[str]) -> None:
        if holds_run := is_run(folder):
            for _, run in runs_in(folder):
                self._read_run(run)
        if SWEEP in names:
            with suppress(ExpctlError, LookupError, TypeError):
                self._read_sweep(folder, read_record(folder / SWEEP))
        for name in names:
            if os.path.islink(path := os.path.join(folder, name)):  # noqa: PTH114, PTH118
                target = Path(os.path.realpath(path))
                self._users[target].add(Path(path))
                if is_run(target) or is_sweep(target):
                    self._search_once(target)
            if name.endswith(YAML_SUFFIXES) and not (holds_run and name == CONFIG):
                self._read_experiment(Path(path))

    def _search_once(self, folder: Path) -> None:
        if folder not in self._seen:
            self._search(folder, _BESIDE)

    def _read_run(self, run: StoredRun) -> None:
        facts, folder = run.provenance, run.folder
        inputs = [each.get("inputs") for each in (facts, *facts.get("resumes", ()))]
        places = run.origins() or [(Path.cwd(), Path.cwd())]
        goes_on = run.status != "completed"
        config = facts["config"] | {"run_dir": None}
        named = self._paths(_texts([config, inputs, facts["outputs"]]), folder, places)
        results = run.results_in(folder)
        best = self._paths(_texts([entry.get("best") for entry in results]), folder, places)
        # `cv` lists every epoch that it scored: a run needs another's again, but not its own.
        others = {
            p for p in self._paths(_texts(results), folder, places) if folder not in p.parents
        }
        self._note(named | best | others | {path for pair in places for path in pair}, folder)
        for path in named if goes_on else ():
            if not path.is_relative_to(folder):
                self._note(_training_files(path), folder)
        for file in (file for files in inputs for file in (files or {}).values()):
            if "${oc.env:" in file["path"] and _may_be_model(file["path"]):
                self._by_hash[file["sha256"]].append(run)

    def _match_hashes(self, owner: StoredRun) -> None:
        for file in owner.trained_models().values():
            model = owner.locate(file["path"]).resolve()
            with suppress(OSError):
                for path in filter(Path.is_file, (model, *saved_epochs(model).values())):
                    for run in self._by_hash.get(digest(path), ()):
                        more = _training_files(path) if run.status != "completed" else []
                        self._note([path, *more], run.folder)

    def _read_sweep(self, folder: Path, sweep: Mapping[str, Any]) -> None:
        """Trials that have not begun have no records of their own."""
        then = (Path(sweep[key]) for key in ("working_dir", "config_dir", "run_dir"))
        named = self._paths(
            _texts([sweep["drafts"], sweep["axes"]]), folder, origins(folder, *then)
        )
        for path in named:
            if not path.is_relative_to(folder):
                self._note([path, *_training_files(path)], folder)

    def _read_experiment(self, file: Path) -> None:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size < 1 << 20:
                words = _PATH_IN_YAML.findall(file.read_text("utf-8-sig", errors="replace"))
                epochs = (word for word in words if ".epoch" in word)
                places = [(Path.cwd(), file.parent), (file.parent, file.parent)]
                self._note(self._paths(epochs, file.parent, places), file)

    def _note(self, paths: Iterable[Path], user: Path) -> None:
        for path in paths:
            self._users[path].add(user)

    def _paths(
        self, texts: Iterable[str], folder: Path, places: list[tuple[Path, Path]]
    ) -> set[Path]:
        """All that exists of what the texts may name, from each working and config folder."""
        found = set()
        for text in set(texts):
            text = _VARIABLE.sub(lambda name: os.environ.get(name[1], name[2] or name[0]), text)
            for work, config in places:
                name = text.replace("${run_dir}", str(folder)).replace("${config_dir}", str(config))
                name = _as_pattern(name)
                if (work, name) not in self._resolved:
                    self._resolved[work, name] = _existing(work, name)
                found.update(self._resolved[work, name])
        return found


def _may_be_model(name: str) -> bool:
    return name.endswith((MODEL_SUFFIX, "}"))


def _as_pattern(name: str) -> str:
    """A key's value is not known here, so any may stand for it: before an epoch, any folders."""
    if (
        ".epoch" in name
        and (first := _INTERPOLATION.match(name))
        and name.startswith("/", first.end())
    ):
        name = f"**{name[first.end() :]}"
    return _INTERPOLATION.sub("*", name)


def _existing(work: Path, name: str) -> list[Path]:
    with suppress(OSError, ValueError, RuntimeError):
        if (path := work / Path(name).expanduser()).exists():
            return [path.resolve()]
        if has_magic(name) and ("/" in name or "." in name) and " " not in path.name:
            matches = glob(os.path.expanduser(name), root_dir=work, recursive=True)  # noqa: PTH111, PTH207
            return [(work / match).resolve() for match in matches]
    return []


def _training_files(model: Path) -> list[Path]:
    """What a run that is yet to score or continue this model may need beside it."""
    if not model.is_file():
        return []
    with suppress(OSError):
        return [*saved_epochs(model).values(), checkpoint_folder(model)]
    return []


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str) and value:
        yield value
