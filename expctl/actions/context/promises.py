"""What commands will have made once they have run, for checking the commands after them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from expctl.actions.context.command import CommandSpec
from expctl.graph.model import Model
from expctl.training.checkpoints.model_files import split_epoch


@dataclass(frozen=True)
class PromisedFile:
    """A file that a command will write."""

    command: str
    model: Model | None = None
    """The outline of the model in it, if it holds one and that is known."""
    epochs: int = 0
    """How many epochs will be saved beside it."""


@dataclass(frozen=True)
class PromisedBest:
    """A command that will find the best epoch by each of these metrics."""

    command: CommandSpec
    model: Model | None
    metrics: Sequence[str]


@dataclass(frozen=True)
class Promises:
    """The files and best models that some commands will make."""

    files: dict[Path, PromisedFile] = field(default_factory=dict)
    """The files by their resolved paths."""
    best: dict[str, PromisedBest] = field(default_factory=dict)
    """The best models by the name of the command that finds them."""

    def __or__(self, later: "Promises") -> "Promises":
        return Promises(self.files | later.files, self.best | later.best)

    def file(self, path: str) -> PromisedFile | None:
        """The promise of a file, which may be an epoch of a promised model."""
        resolved = Path(path).resolve()
        if resolved not in self.files and (split := split_epoch(resolved)):
            promise = self.files.get(split[0])
            return promise if promise and split[1] <= promise.epochs else None
        return self.files.get(resolved)

    def epochs(self, path: str) -> int:
        """How many epochs will be saved beside this model."""
        promise = self.files.get(Path(path).resolve())
        return promise.epochs if promise else 0
