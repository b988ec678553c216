"""What an action tells the run while it works. Text goes to `logging`, under `expctl`."""

from collections.abc import Mapping, Sequence
from typing import Any

Result = dict[str, Any]
"""An action's entry in results.json."""


class Monitor:
    """Listens to nothing. The runner's monitor draws progress and keeps the run's folder."""

    def training_began(self, max_epochs: int, epochs: Sequence[Result]) -> None:
        """Training starts, or continues after these finished epochs."""

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        """`samples` more were trained on in this epoch, counted from 1.

        `metrics` are the means over the epoch so far, criterion first.
        """

    def epoch_ended(self, epochs: Sequence[Result]) -> None:
        """The last of these epochs has ended and is saved. A rollback can shorten the list."""

    def training_ended(self, epochs: Sequence[Result]) -> None:
        """The final model is saved."""
