"""What ranks can do together. One process is a communicator of size 1."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from expctl.core.streams import Array

T = TypeVar("T")


class Communicator:
    """A single process. The MPI communicator overrides what several would do otherwise."""

    rank = 0
    size = 1
    local_rank = 0
    """This rank's place among those on its host."""
    sharing_cores = 1
    """How many ranks may run on this one's cores, itself included."""
    launched = False
    """Whether an MPI launcher started this process, even as the only rank."""
    last_words: Callable[[str], None] | None = None
    """Is told the cause, before a rank that does not respond to another's fault is ended."""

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

    def gather_bytes(self, own: Array, sizes: Sequence[int]) -> Array:
        """Every rank's bytes, joined. Rank r has `sizes[r]` of them."""
        return own

    def deal_bytes(self, parts: Array, sizes: Sequence[int]) -> Array:
        """Send consecutive parts of these sizes to the ranks in turn. Gives [sender, byte]."""
        return parts[None]

    @contextmanager
    def for_one_run(self) -> Iterator["Communicator"]:
        """The same ranks, on which a fault can be shared. It spoils no later run."""
        yield self

    @contextmanager
    def sharing_faults(self) -> Iterator[None]:
        """Whatever a rank raises in the block is raised on all, wherever they are."""
        yield
