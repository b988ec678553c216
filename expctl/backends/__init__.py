"""What runs a graph. Importing this package does not load TensorFlow; `start` does."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from expctl.core.cores import usable_cores
from expctl.core.settings import Settings
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator

undo = ExitStack()
"""Takes back what the backend has changed in the process, when a `borrowed_process` ends."""
_borrowers: list[object] = []
_borrowing = threading.Lock()


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: str
    memory_bytes: int | None

    def __str__(self) -> str:
        memory = f", {self.memory_bytes / 2**30:.1f} GiB" if self.memory_bytes else ""
        return f"{self.index}: {self.name} (compute capability {self.capability}{memory})"


@dataclass(frozen=True)
class Hardware:
    """What this process computes on."""

    tensorflow: str
    threads: int
    gpu: int | None
    """The index of the GPU in use, or None for the CPU."""
    gpus: tuple[Gpu, ...]


def thread_count(setting: int, sharing_cores: int) -> int:
    """What `cpu_threads` means here. Ranks that may run on the same cores divide them."""
    return setting if setting > 0 else max(1, (len(usable_cores()) + setting) // sharing_cores)


@contextmanager
def borrowed_process() -> Iterator[None]:
    """For a caller's own program: once no thread is in such a block, `start`'s settings are undone.

    The device and the threads stay, since TensorFlow cannot change them after its first op.
    """
    with _borrowing:
        _borrowers.append(borrower := object())
    try:
        yield
    finally:
        with _borrowing:
            _borrowers.remove(borrower)
            if not _borrowers:
                undo.close()


def start(settings: Settings, communicator: Communicator) -> Hardware:
    """Load TensorFlow and choose the device. Refuses a device that does not exist.

    TensorFlow fixes its threads and device for the life of a process, so the first call decides.
    """
    threads = thread_count(settings.cpu_threads, communicator.sharing_cores)
    with spending("starting"):
        from expctl.backends.tf.devices import configure

        return configure(settings, threads, communicator.local_rank)
