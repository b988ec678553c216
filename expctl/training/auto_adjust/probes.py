"""The short trainings by which a search compares rates and sizes."""

import math
from dataclasses import dataclass

import numpy as np

from expctl.runs.display import cntk_log
from expctl.training.distributed.choice import MethodByEpoch
from expctl.training.epochs import EpochPlanner
from expctl.training.state import Control, TrainingState


@dataclass(frozen=True)
class Probes:
    """Trains from a state as the loop would, and throws the result away."""

    planner: EpochPlanner
    methods: MethodByEpoch

    def criterion(self, state: TrainingState, rate: float, size: int | None, samples: int) -> float:
        """The mean criterion over the coming epoch's first samples; NaN if it is not finite."""
        progress = state.progress
        epoch = self.planner.epoch(progress.epoch, Control(rate=rate, size=size), progress.position)
        starts = epoch.minibatches.starts
        stop = int(np.searchsorted(starts, starts[:1].sum() + samples))
        for done in self.methods.of_epoch(epoch.number).train(state, epoch, stop):
            progress = progress.after(done.sums, seconds=0)
        total, count = progress.sums[0] if progress.sums else (0, 0)
        mean = total / max(count, 1)
        cntk_log.tried(rate, size, mean)
        return mean if math.isfinite(mean) else math.nan
