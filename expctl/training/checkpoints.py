"""Checkpoints, in `<model>.checkpoints/`: the latest two states, and the epochs' results."""

import json
import logging
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.core.tensor_files import DamagedFile, read_header, read_tensors, write_tensors
from expctl.runs.monitor import Result
from expctl.training.model_files import checkpoint_folder
from expctl.training.state import Progress, TrainingState

logger = logging.getLogger(__name__)

FORMAT = 1
_KIND = "checkpoint"
_ANCHOR = "anchor/"
T = TypeVar("T")


@dataclass
class Checkpoints:
    model_path: str

    @cached_property
    def folder(self) -> Path:
        return checkpoint_folder(self.model_path)

    def files(self) -> list[Path]:
        """Newest first. They are numbered as they are written, since a rollback goes back."""
        found = [path for path in self.folder.glob("*.safetensors") if path.stem.isdecimal()]
        return sorted(found, key=lambda path: int(path.stem), reverse=True)

    def save(self, state: TrainingState, identity: Mapping[str, Any]) -> None:
        tensors = {name: np.asarray(x) for name, x in state.tensors.items()}
        content = {"identity": identity, "progress": state.progress.model_dump()}
        if state.anchor:
            tensors |= {_ANCHOR + name: np.asarray(x) for name, x in state.anchor.tensors.items()}
            content["anchor"] = state.anchor.progress.model_dump()
        earlier = self.files()
        number = int(earlier[0].stem) + 1 if earlier else 1
        write_tensors(self.folder / f"{number}.safetensors", _KIND, FORMAT, content, tensors)
        for path in earlier[1:]:
            path.unlink(missing_ok=True)

    def record(self, epoch: Result) -> None:
        """Note an epoch's result, before its checkpoint. A later line for an epoch replaces it."""
        path = self.folder / "epochs.jsonl"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(epoch)}")  # Also ends a line that a kill cut short.
        except OSError as error:
            raise ExpctlError(f"cannot write {path}: {error.strerror}") from error

    def epochs(self, count: int) -> list[Result]:
        by_number = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / "epochs.jsonl").read_bytes().splitlines():
                with suppress(ValueError, LookupError, TypeError):
                    epoch = json.loads(line)
                    by_number[epoch["epoch"]] = epoch
        return [by_number[number] for number in range(1, count + 1) if number in by_number]

    def outline(self) -> tuple[dict[str, Any], Progress] | None:
        """The identity of the training that the latest checkpoint belongs to, and its progress."""
        return self._latest(lambda path: _content(path)[:2], warn=False)

    def load(self) -> TrainingState | None:
        return self._latest(_state, warn=True)

    def _latest(self, read: Callable[[Path], T], *, warn: bool) -> T | None:
        files = self.files()
        for path in files:
            try:
                return read(path)
            except DamagedFile as error:
                if path == files[-1]:
                    hint = "no earlier checkpoint is left; make_mode=false starts afresh"
                    raise ExpctlError(f"{error}; {hint}") from error
                if warn:
                    logger.warning("%s; continuing from the checkpoint before it", error)
        return None

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _content(path: Path) -> tuple[dict[str, Any], Progress, Progress | None]:
    content, _ = read_header(path, _KIND, FORMAT)
    try:
        anchor = Progress(**content["anchor"]) if "anchor" in content else None
        return dict(content["identity"]), Progress(**content["progress"]), anchor
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedFile(path, _KIND, "its position in training cannot be read") from error


def _state(path: Path) -> TrainingState:
    _, progress, anchor = _content(path)
    own: dict[str, Array] = {}
    earlier: dict[str, Array] = {}
    for name, value in read_tensors(path, _KIND).items():
        (earlier if name.startswith(_ANCHOR) else own)[name.removeprefix(_ANCHOR)] = value
    return TrainingState(own, progress, None if anchor is None else TrainingState(earlier, anchor))
