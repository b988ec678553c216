"""The processor cores that this process may use."""

import os


def usable_cores() -> set[int]:
    """The numbers of this process's cores. A launcher or a container may have left it only some."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
