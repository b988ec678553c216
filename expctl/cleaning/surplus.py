"""Which of a run's files can go. A file stays unless the records show that the run made it."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from expctl.cleaning.references import References
from expctl.core.errors import ExpctlError
from expctl.core.files import digest
from expctl.core.tensor_files import is_foreign
from expctl.runs.records.folder import LOCK, PROVENANCE, RECORDS, is_live, read_record
from expctl.runs.records.history import runs_in
from expctl.runs.records.notes import NOTES
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun
from expctl.runs.records.trials import SUMMARY, SWEEP, sweep_of, trial_statuses
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.model_files import saved_epochs, shared_path

Kind = Literal["epochs", "checkpoints", "failed", "resumable"]
"""`resumable` is a failed run that has a checkpoint."""

_PROMOTABLE = "promotable"
"""A trial that halving has pruned, but may yet promote if the sweep is resumed or extended."""
_LOGS = re.compile(r"logs/rank\d+\.log|tensorboard/events\.out\.tfevents\..*\.expctl|\.death-\w+")


class _Kept(Exception):
    """Nothing of the run can go, for this reason."""


@dataclass
class Surplus:
    """The files of one run that can go, in the order of their removal."""

    folder: Path
    """The run's folder, with no link in its path."""
    files: dict[Path, Kind] = field(default_factory=dict)
    models: list[Path] = field(default_factory=list)
    """The models that the files belong to."""
    kept: str | None = None
    """Why the rest stays, if that is worth telling."""

    @property
    def is_whole_run(self) -> bool:
        return bool({"failed", "resumable"} & {*self.files.values()})


class SurplusFinder:
    """Finds each run's surplus of some kinds."""

    def __init__(self, references: References, kinds: Collection[Kind]) -> None:
        self._references, self._kinds = references, kinds
        self._finished_trials = cache(_finished_trials)

    def of(self, run: StoredRun) -> Surplus:
        surplus = Surplus(run.folder.resolve())
        try:
            self._find(run, surplus)
        except _Kept as reason:
            return Surplus(surplus.folder, kept=str(reason))
        except (ExpctlError, OSError, LookupError, TypeError) as error:
            return Surplus(surplus.folder, kept=f"not all of it can be read: {error}")
        return surplus

    def _find(self, run: StoredRun, surplus: Surplus) -> None:
        folder, status = surplus.folder, run.status
        if run.status == "running" or is_live(folder):
            raise _Kept("it is running")
        if sweep := sweep_of(folder):
            status = self._finished_trials(sweep).get(folder.name, "")
            if not status:
                raise _Kept("its sweep may go on with it")
        pruned, kinds = status in ("pruned", _PROMOTABLE), {*self._kinds}
        if status == _PROMOTABLE and "checkpoints" in kinds:
            kinds.remove("checkpoints")
            surplus.kept = "halving may yet continue it from its checkpoint, if its sweep goes on"
        if run.status == "failed" and not sweep:
            if "failed" in self._kinds:
                self._failed(run, surplus)
        elif run.status != "completed" and not pruned:
            raise _Kept("it is unfinished, and can be resumed")
        else:
            for model, trainer, sha256 in _trainings(folder):
                if (why := _unsure_of(model, trainer, sha256, pruned)) is None:
                    self._of_model(model, trainer, kinds, surplus)
                surplus.kept = why or surplus.kept

    def _of_model(
        self, model: Path, trainer: StoredRun, kinds: set[Kind], surplus: Surplus
    ) -> None:
        checkpoints, epochs = Checkpoints(str(model)), saved_epochs(model)
        states = checkpoints.own_files() if checkpoints.files() else []
        users = self._others(surplus.folder, checkpoints.folder, *states)
        frees = "checkpoints" in kinds and not users and all(map(_is_plain, states))
        if frees:
            surplus.files |= dict.fromkeys(states, "checkpoints")
        needed = set() if model.exists() else {max(epochs, default=0)}  # A pruned trial's model.
        if not frees and (outline := checkpoints.outline()):
            for progress in filter(None, (outline[1], outline[1].cut_short)):
                needed |= {progress.epoch, *(best.epoch for best in progress.best.values())}
        made = {row["epoch"] for entry in trainer.results for row in entry.get("epochs", ())}
        for number, path in epochs.items() if "epochs" in kinds else ():
            users |= self._others(surplus.folder, path)
            is_own = number in made and _is_plain(path) and not is_foreign(path)
            if is_own and number not in needed and not self._references.users_of(path):
                surplus.files[path] = "epochs"
        if _is_plain(shared := shared_path(model)) and "epochs" in kinds:
            # An epoch's file needs it under any name, so a copy of one keeps it too.
            rest = {*model.parent.glob(f"*{model.suffix}")} - {model, shared, *surplus.files}
            if epochs and not rest and not self._references.users_of(shared):
                surplus.files[shared] = "epochs"
        surplus.models.append(model)
        if users:
            surplus.kept = f"{near(min(users))} refers to some of its files"

    def _failed(self, run: StoredRun, surplus: Surplus) -> None:
        folder = surplus.folder
        if any(entry.get("status") == "completed" for entry in run.results):
            raise _Kept("it failed, but only after a command had completed")
        models = [_inside(run, file["path"]) for file in run.trained_models().values()]
        if None in models:
            raise _Kept("it failed, but its model_path is outside its folder")
        surplus.models = [model for model in models if model]
        own, resumable = [], False
        for model in surplus.models:
            checkpoints = Checkpoints(str(model))
            resumable |= bool(checkpoints.files())
            own += [*checkpoints.own_files(), *saved_epochs(model).values(), shared_path(model)]
        present = list(_files_in(folder))
        own += [p for p in present if _LOGS.fullmatch(p.relative_to(folder).as_posix())]
        # With provenance.json last, a removal that is cut short can be taken up again.
        names = sorted([NOTES, LOCK, *RECORDS], key=lambda name: name == PROVENANCE)
        own = [path for path in (*own, *(folder / name for name in names)) if _is_plain(path)]
        foreign = {path for path in own if path.suffix == MODEL_SUFFIX and is_foreign(path)}
        if other := sorted({*present} - {*own} | foreign):
            raise _Kept(f"it failed, but also holds {other[0].relative_to(folder)}")
        if users := self._others(folder, folder, *own, *{path.parent for path in own}):
            raise _Kept(f"it failed, but {near(min(users))} refers to it")
        if resumable and "resumable" not in self._kinds:
            raise _Kept("it failed, but can be resumed; --failed removes it")
        surplus.files = dict.fromkeys(own, "resumable" if resumable else "failed")

    def _others(self, folder: Path, *paths: Path) -> set[Path]:
        return {user for path in paths for user in self._references.users_of(path)} - {folder}


def _finished_trials(sweep: Path) -> dict[str, str]:
    """The status of each trial that resuming the sweep would not train again."""
    with suppress(ExpctlError, LookupError, TypeError):
        status, options = (
            read_record(sweep / SUMMARY)["status"],
            read_record(sweep / SWEEP)["options"],
        )
        if status == "running" or is_live(sweep):
            return {}
        is_final = status == "completed" and options["method"] == "grid"
        promotes = options["prune"] == "halving" and not is_final
        ended = {"completed": "completed", "pruned": _PROMOTABLE if promotes else "pruned"}
        return {name: ended[word] for name, word in trial_statuses(sweep).items() if word in ended}
    return {}


def _trainings(folder: Path) -> Iterator[tuple[Path, StoredRun, str | None]]:
    """Each model in the folder, with the latest run that trained it and the hash that it left."""
    seen = set()
    for _, run in runs_in(folder):
        for file in run.trained_models().values():
            if (model := _inside(run, file["path"])) and model not in seen:
                seen.add(model)
                yield model, run, file["sha256"]


def _unsure_of(model: Path, trainer: StoredRun, sha256: str | None, pruned: bool) -> str | None:
    """Why the model's epochs and checkpoints may be more than the way to it."""
    if Checkpoints(str(model)).are_superseded() or not (pruned or trainer.status == "completed"):
        return "an earlier training in it is unfinished, and can be resumed"
    if pruned or not (saved_epochs(model) or Checkpoints(str(model)).files()):
        return None
    if not _is_plain(model) or digest(model) != sha256:
        return f"{model.name} is missing, or is not the model that the run left"
    return None


def _inside(run: StoredRun, recorded: str) -> Path | None:
    """Where a recorded output is, if that is in the run's folder and not through a link."""
    folder = run.folder.resolve()
    path = folder / recorded.removeprefix("${run_dir}/")
    return (
        path
        if recorded.startswith("${run_dir}/") and path.parent.resolve() == path.parent
        else None
    )


def _is_plain(path: Path) -> bool:
    return path.is_file() and path.resolve() == path


def _files_in(folder: Path) -> Iterator[Path]:
    """Every file and every link."""

    def fail(error: OSError) -> None:
        raise error

    for parent, children, names in os.walk(folder, onerror=fail):
        yield from (Path(parent, name) for name in names)
        yield from (path for name in children if (path := Path(parent, name)).is_symlink())


def near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
