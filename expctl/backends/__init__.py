"""What runs a graph. Importing this package does not load TensorFlow; `start` does."""

from expctl.backends.hardware import Hardware
from expctl.core.cores import usable_cores
from expctl.core.settings import Settings
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator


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
