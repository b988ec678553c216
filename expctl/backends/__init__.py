"""What runs a graph. Importing this package does not load TensorFlow; `start` does."""

from dataclasses import dataclass

from expctl.core.cores import usable_cores
from expctl.core.settings import Settings
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator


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


def start(settings: Settings, communicator: Communicator) -> Hardware:
    """Load TensorFlow and choose the device. Refuses a device that does not exist.

    TensorFlow fixes its threads and device for the life of a process, so the first call decides.
    """
    threads = thread_count(settings.cpu_threads, communicator.sharing_cores)
    with spending("starting"):
        from expctl.backends.tf.devices import configure

        return configure(settings, threads, communicator.local_rank)
