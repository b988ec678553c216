"""Checkpoints, in `<model>.checkpoints/`: the latest two states, and the results so far.

`<n>.safetensors` is rank 0's state. Where other ranks' states differ from it, each first writes
those tensors to `<n>.rank<r>.safetensors`, so a checkpoint exists only when it is whole.
None holds a frozen weight: that is its first value, which the training's identity vouches for.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from expctl.core.errors import ExpctlError
from expctl.core.files import append_file, write_file
from expctl.core.streams import Array
from expctl.core.tensor_files import (
    DamagedFile,
    UnusableFile,
    read_header,
    read_tensors,
    write_tensors,
)
from expctl.parallel.communicator import Communicator
from expctl.runs.training_results import EpochResult, SpanResult, add_spans
from expctl.training.checkpoints.encoding import ANCHOR, decoded, encoded, weight_keys
from expctl.training.checkpoints.model_files import checkpoint_folder
from expctl.training.state import Progress, StatePart, TrainingState

logger = logging.getLogger(__name__)

FORMAT = 1
_KIND = "checkpoint"
_SUPERSEDED = "superseded"
_EPOCHS, _SPANS = "epochs.jsonl", "spans.jsonl"
_OWN_FILE = re.compile(rf"\d+(\.rank\d+)?\.safetensors|{re.escape(_EPOCHS)}|{re.escape(_SPANS)}")
T = TypeVar("T")


@dataclass
class Checkpoints:
    """The checkpoint folder of one model."""

    model_path: str
    ranks: Communicator = field(default_factory=Communicator)
    """The ranks, which all call `save` and `load`."""
    frozen: Mapping[str, Array] = field(default_factory=dict)
    """The weights that are left out of the files, by node."""

    @cached_property
    def folder(self) -> Path:
        return checkpoint_folder(self.model_path)

    def files(self) -> list[Path]:
        """Rank 0's files, newest first. They are numbered as written, since rollbacks go back."""
        found = [path for path in self.folder.glob("*.safetensors") if path.stem.isdecimal()]
        return sorted(found, key=lambda path: int(path.stem), reverse=True)

    def save(
        self,
        state: TrainingState,
        identity: Mapping[str, Any],
        own: Callable[[Progress], StatePart],
    ) -> None:
        """`own` gives the parts of a state that differ between ranks."""
        ranks, earlier = self.ranks, self.files() if self.ranks.is_main else []
        number = ranks.broadcast(int(earlier[0].stem) + 1 if earlier else 1)
        path, part = self.folder / f"{number}.safetensors", self._tensors(state, own)
        if part and not ranks.is_main:
            write_tensors(_part(path, ranks.rank), _KIND, FORMAT, {}, part)
        ranks.barrier()
        if ranks.is_main:
            self._write(path, state, identity, parts=bool(part))
            for old in earlier[1:]:
                for file in (old, *self.folder.glob(_part(old, "*").name)):
                    file.unlink(missing_ok=True)
        ranks.barrier()  # A rank that stopped now would interrupt rank 0's writing.

    def _write(self, path: Path, state: TrainingState, identity: Any, *, parts: bool) -> None:
        content: dict[str, Any] = {"identity": identity, "progress": state.progress.model_dump()}
        content |= {"ranks": self.ranks.size, "parts": parts}
        if state.anchor:
            content["anchor"] = state.anchor.progress.model_dump()
        if frozen := [name for name in state.step.weights if name in self.frozen]:
            content["frozen"] = frozen
        write_tensors(path, _KIND, FORMAT, content, self._tensors(state, lambda _: StatePart.ALL))

    def _tensors(
        self, state: TrainingState, parts: Callable[[Progress], StatePart]
    ) -> dict[str, Array]:
        """The tensors to store of some parts of a state and of its anchor."""
        anchor, left_out = state.anchor, self.frozen.keys()
        earlier = encoded(anchor, parts(anchor.progress), left_out, ANCHOR) if anchor else {}
        return encoded(state, parts(state.progress), left_out) | earlier

    def record(self, epoch: EpochResult) -> None:
        """Note an epoch's result, before its checkpoint. A later line for an epoch replaces it."""
        self._append(_EPOCHS, [epoch])

    def record_spans(self, spans: Sequence[SpanResult]) -> None:
        self._append(_SPANS, spans)

    def epochs(self, count: int) -> list[EpochResult]:
        """The results of the first so many epochs, as far as they are on record."""
        by_number = {epoch.epoch: epoch for epoch in self._lines(_EPOCHS, EpochResult)}
        return [by_number[number] for number in range(1, count + 1) if number in by_number]

    def spans(self, progress: Progress) -> list[SpanResult]:
        """The results of `log_every` on the way to this progress."""
        spans: list[SpanResult] = []
        add_spans(spans, self._lines(_SPANS, SpanResult))
        return [span for span in spans if span.place <= (progress.epoch + 1, progress.minibatch)]

    def _append(self, name: str, results: Sequence[EpochResult | SpanResult]) -> None:
        # The line break comes first, to end a line that a kill cut short.
        lines = (f"\n{json.dumps(result.as_json())}" for result in results)
        append_file(self.folder / name, "".join(lines))

    def _lines(self, name: str, kind: type[T]) -> Iterator[T]:
        with suppress(FileNotFoundError):
            for line in (self.folder / name).read_bytes().splitlines():
                with suppress(ValueError, LookupError, TypeError):
                    yield kind(**json.loads(line))

    def outline(self) -> tuple[dict[str, Any], Progress] | None:
        """The identity of the training that the latest checkpoint belongs to, and its progress."""
        return self._latest(lambda path: _content(path)[:2], warn=False)

    def load(self) -> TrainingState | None:
        return self._latest(self._state, warn=True)

    def _latest(self, read: Callable[[Path], T], *, warn: bool) -> T | None:
        """What `read` gives for the latest checkpoint that every rank can read."""
        files = self.ranks.broadcast(self.files())
        for path in files:
            found, damage = None, ""
            try:
                found = read(path)
            except UnusableFile as error:
                damage = str(error)
            if not (damage := max(self.ranks.gather_all(damage))):
                return found
            if path == files[-1]:
                hint = "no earlier checkpoint is left; make_mode=false starts afresh"
                raise ExpctlError(f"{damage}; {hint}")
            if warn:
                logger.warning("%s; continuing from the checkpoint before it", damage)
        return None

    def _state(self, path: Path) -> TrainingState:
        """This rank's state. Another number of ranks takes the stored ranks' parts in turn."""
        content, tensors = _content(path), read_tensors(path, _KIND)
        if content.parts and (rank := self.ranks.rank % content.ranks):
            if not _part(path, rank).is_file():
                raise DamagedFile(path, _KIND, f"{_part(path, rank).name} is missing")
            tensors |= read_tensors(_part(path, rank), _KIND)
        if not self.frozen.keys() >= set(content.frozen):
            raise DamagedFile(path, _KIND, "it lacks weights that are not frozen")
        tensors |= {key: self.frozen[name] for name in content.frozen for key in weight_keys(name)}
        same_ranks = content.ranks == self.ranks.size
        return decoded(tensors, content.progress, content.anchor, same_ranks=same_ranks)

    def own_files(self) -> list[Path]:
        """All that training wrote in the folder; rank 0's states come first, the oldest leading."""
        states = self.files()[::-1]
        others = (path for path in self.folder.glob("*") if _OWN_FILE.fullmatch(path.name))
        return [*states, *(path for path in others if path not in states)]

    def are_superseded(self) -> bool:
        """Whether a new training has begun here, which has not written a checkpoint yet."""
        return (self.folder / _SUPERSEDED).exists()

    def mark_superseded(self, superseded: bool) -> None:
        if superseded:
            write_file(self.folder / _SUPERSEDED, "")
        else:
            (self.folder / _SUPERSEDED).unlink(missing_ok=True)


class _Content(NamedTuple):
    identity: dict[str, Any]
    progress: Progress
    anchor: Progress | None
    ranks: int
    parts: bool
    frozen: list[str]


def _content(path: Path) -> _Content:
    content, _ = read_header(path, _KIND, FORMAT)
    try:
        return _Content(
            dict(content["identity"]),
            Progress(**content["progress"]),
            Progress(**content["anchor"]) if "anchor" in content else None,
            max(int(content.get("ranks", 1)), 1),
            bool(content.get("parts")),
            list(map(str, content.get("frozen", ()))),
        )
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedFile(path, _KIND, "its position in training cannot be read") from error


def _part(path: Path, rank: int | str) -> Path:
    return path.with_suffix(f".rank{rank}.safetensors")
