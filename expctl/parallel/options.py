"""The `sgd.parallel` keys."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt, field_validator

from expctl.core.options import Fraction, Options
from expctl.core.schedules import SizeSchedule, Steps

_BITS = (1, 2, 4, 8, 16, 32, 64)
_BLOCKS = ("block_size", "block_size_per_rank")
_KEYS_OF = {
    "data_parallel": ("gradient_bits", "zero_threshold", "buffered_async"),
    "model_averaging": _BLOCKS,
    "block_momentum": (
        *_BLOCKS,
        "block_momentum",
        "block_momentum_time_constant",
        "block_learning_rate",
        "nesterov",
        "reset_momentum",
    ),
}


class ParallelOptions(Options):
    """How ranks train together."""

    alternatives = (
        ("block_size", "block_size_per_rank"),
        ("block_momentum", "block_momentum_time_constant"),
    )

    method: Literal["data_parallel", "model_averaging", "block_momentum"] = "data_parallel"
    """Sum gradients at every update, or let ranks train apart and meet after each block."""
    start_epoch: PositiveInt = 1
    """The first epoch, counted from 1, that uses the method. Earlier ones equal one process."""
    gradient_bits: SizeSchedule | None = None
    """data_parallel: bits per gradient element: 1, 2, 4, 8, 16, 32 or 64. A schedule."""
    zero_threshold: bool = True
    """1 bit: split elements at 0, not at their mean."""
    buffered_async: bool = False
    """data_parallel: apply each total one update late, while the next is exchanged."""
    block_size: PositiveInt | None = None
    """Samples, over all ranks, between meetings."""
    block_size_per_rank: PositiveInt | None = None
    """Samples of one rank between meetings. Default: 40,000, or 120,000 for block_momentum."""
    block_momentum: Fraction | None = None
    """Momentum from block to block. Default: 1 − 1/ranks."""
    block_momentum_time_constant: PositiveFloat | None = None
    """The same as a time constant in samples."""
    block_learning_rate: PositiveFloat = 1
    """Factor on a block's step."""
    nesterov: bool = True
    """block_momentum: look ahead by the block's velocity."""
    reset_momentum: bool = True
    """block_momentum: clear each rank's optimiser state at every meeting."""

    @field_validator("gradient_bits")
    @classmethod
    def _powers_of_two(cls, bits: Steps | None) -> Steps | None:
        for value in bits.values if bits else ():
            if value not in _BITS:
                raise ValueError(f"must be 1, 2, 4, 8, 16, 32 or 64, not {value:g}")
        return bits

    @property
    def changed(self) -> list[str]:
        """The keys that are not at their defaults."""
        return [key for key, value in self if value != type(self).model_fields[key].default]

    def idle_keys(self) -> dict[str, str]:
        """Each key that is set to no effect, and why."""
        used = ("method", "start_epoch", *_KEYS_OF[self.method])
        idle = {key: f"on {self.method}" for key in self.changed if key not in used}
        if not (self.zero_threshold or (self.gradient_bits and 1 in self.gradient_bits.values)):
            idle.setdefault("zero_threshold", "without gradient_bits: 1")
        return idle
