"""An action is its options class, with a way to check it ahead of time and a way to run it."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from expctl.core.options import Options

if TYPE_CHECKING:
    from expctl.actions.context.job import Job
    from expctl.actions.context.preview import Preview
    from expctl.core.settings import Settings
    from expctl.data.options import ReaderOptions
    from expctl.graph.options import NetworkOptions
    from expctl.runs.monitor import Result
    from expctl.training.options import SgdOptions


class Action(Options):
    """The fields are the action's own keys in a command block."""

    all_ranks: ClassVar[bool] = False
    """Whether every MPI rank runs it, or only rank 0."""
    trains: ClassVar[bool] = False
    """Whether it trains `sgd.max_epochs` epochs into `model_path`."""
    computes: ClassVar[bool] = False
    """Whether it needs the backend."""

    @abstractmethod
    def check(self, preview: Preview) -> None:
        """Tell `preview` what will be read and written, and what is wrong. Changes no file.

        May also raise `Refusal`, whose keys are kept as they are.
        """

    @abstractmethod
    def run(self, job: Job) -> Result:
        """Do the work, and give what results.json holds beside `command` and `action`."""


@dataclass(frozen=True)
class Command:
    """One action of one block, with the block's sections merged over the top-level ones."""

    name: str
    """The block's name."""
    action_name: str
    action: Action
    settings: Settings
    """With `run_dir` filled in."""
    reader: ReaderOptions
    network: NetworkOptions
    sgd: SgdOptions
    model_path: str | None
    """A file; `best:<command>` or `best:<command>.<metric>`; or None to build `network` afresh."""

    @property
    def epochs(self) -> int:
        """The most that it trains."""
        return (self.sgd.max_epochs or 0) if self.action.trains else 0
