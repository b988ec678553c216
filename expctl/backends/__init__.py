"""What runs a graph. Importing this package does not load TensorFlow; `start` does."""

import os
from dataclasses import dataclass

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


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(setting: int, ranks_on_host: int) -> int:
    """What `cpu_threads` means here. Ranks divide the cores, unless the launcher has bound them."""
    if setting > 0:
        return setting
    cores = usable_cores()
    bound = ranks_on_host > 1 and cores * ranks_on_host <= (os.cpu_count() or 1)
    return max(1, (cores + setting) // (1 if bound else ranks_on_host))


def start(settings: Settings, communicator: Communicator) -> Hardware:
    """Load TensorFlow and choose the device. Refuses a device that does not exist.

    TensorFlow fixes its threads and device for the life of a process, so the first call decides.
    """
    threads = thread_count(settings.cpu_threads, communicator.local_size)
    with spending("starting"):
        from expctl.backends.tf.devices import configure

        return configure(settings, threads, communicator.local_rank)
