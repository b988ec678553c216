"""What ranks can do together. One process is a communicator of size 1."""

from typing import TypeVar

from expctl.core.streams import Array

T = TypeVar("T")


class Communicator:
    """A single process. The MPI communicator overrides every method."""

    rank = 0
    size = 1
    local_rank = 0
    """This rank's place among those on its host."""
    local_size = 1
    launched = False
    """Whether an MPI launcher started this process, even as the only rank."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        """Wait for all ranks."""

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def gather_all(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        return [value]

    def sum(self, values: Array) -> Array:
        """The elementwise sum over ranks, the same on each."""
        return values
