"""Model averaging and block momentum: when ranks meet, and the weights that they leave with."""

import math
from dataclasses import dataclass

import numpy as np

from expctl.core.streams import Array
from expctl.parallel.communicator import Communicator
from expctl.parallel.options import ParallelOptions

_DEFAULT_PER_RANK = {"model_averaging": 40_000, "block_momentum": 120_000}


@dataclass(frozen=True)
class Blocks:
    options: ParallelOptions
    ranks: Communicator

    @property
    def size(self) -> int:
        """The samples of a block, over all ranks."""
        per_rank = self.options.block_size_per_rank or _DEFAULT_PER_RANK[self.options.method]
        return self.options.block_size or per_rank * self.ranks.size

    @property
    def momentum(self) -> float:
        if self.options.block_momentum_time_constant:
            return math.exp(-self.size / self.options.block_momentum_time_constant)
        given = self.options.block_momentum
        return 1 - 1 / self.ranks.size if given is None else given

    @property
    def resets(self) -> bool:
        """Whether a meeting clears each rank's optimiser state."""
        return self.options.method == "block_momentum" and self.options.reset_momentum

    def meetings(self, samples: Array) -> dict[int, float]:
        """After how many of an epoch's updates ranks meet, and this rank's share of each block.

        `samples` is [rank, update]. A block ends once every rank has had its part of `size`.
        """
        seen = np.cumsum(np.pad(samples, [(0, 0), (1, 0)]), axis=1)
        wanted, done, shares = max(self.size // self.ranks.size, 1), 0, {}
        while done < samples.shape[1]:
            end = max(int(own.searchsorted(own[done] + wanted)) for own in seen)
            end = min(end, samples.shape[1])
            block = seen[:, end] - seen[:, done]
            shares[end], done = float(block[self.ranks.rank] / block.sum()), end
        return shares

    def meet(self, start: Array, own: Array, velocity: Array, share: float) -> tuple[Array, Array]:
        """The values and the velocity after a block that began at `start` and led here to `own`.

        The velocity covers the first values, which block momentum moves. The others are averaged.
        """
        moved, options = len(velocity), self.options
        with np.errstate(all="ignore"):  # Divergence shows in the values.
            step = start - own
            step[moved:] *= share
            step = self.ranks.sum(step)
            gain = (1 - self.momentum) * options.block_learning_rate
            velocity = self.momentum * velocity + gain * step[:moved]
            step[:moved] = (1 + self.momentum * options.nesterov) * velocity
            return start - step, velocity
