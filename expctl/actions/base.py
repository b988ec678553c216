"""An action is its options class, which declares what it needs and makes, and does the work.

A plugin imports this module before the config's sections are made, so it must not import them.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.results import ActionResult
from expctl.core.options import Options
from expctl.metrics.base import Direction
from expctl.runs.monitor import Result

if TYPE_CHECKING:
    from expctl.actions.context.job import Job
    from expctl.actions.context.preview import Preview


class Action(Options):
    """What a command does. The fields are the action's own keys in a command block."""

    all_ranks: ClassVar[bool] = False
    """Whether every MPI rank runs it, or only rank 0."""
    trains: ClassVar[bool] = False
    """Whether it trains the epochs of `sgd` into `model_path`."""
    computes: ClassVar[bool] = False
    """Whether it needs the backend."""
    own_scores: ClassVar[dict[str, Direction]] = {}
    """Its scores that are no nodes, such as BLEU, for `objective`."""

    def declare(self, command: CommandSpec) -> Declaration:
        """The model, data and files that the command needs, and the files that it makes."""
        return Declaration(model=False)

    def check(self, preview: Preview) -> None:
        """Tell `preview` what is wrong, beyond what follows from `declare`. Changes no file.

        May also raise `Refusal`, whose keys are kept as they are.
        """

    @abstractmethod
    def run(self, job: Job) -> ActionResult | Result:
        """Do the work, and give what results.json holds beside `command` and `action`."""


@dataclass(frozen=True)
class Command(CommandSpec):
    """One action of one block."""

    action_name: str
    action: Action

    @property
    def trains(self) -> bool:
        return self.action.trains

    def declare(self) -> Declaration:
        return self.action.declare(self)

    @property
    def epochs(self) -> int:
        """The most epochs that the command trains; 1 if only the data can tell."""
        return (self.sgd.known_epochs or 1) if self.trains else 0
