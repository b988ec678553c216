"""How many trials run at once, and on which cores or GPU."""

import logging
import os
from typing import Any

from expctl.backends.survey import survey
from expctl.config.hydra.launchers import HydraLauncher
from expctl.core.cores import usable_cores
from expctl.core.settings import Settings
from expctl.sweeps.sweep import Sweep

logger = logging.getLogger(__name__)

_SEARCH_JOBS = 4
"""A search on a cluster learns from finished trials, so it does not start them all at once."""


def visible_gpus() -> list[str]:
    """What `CUDA_VISIBLE_DEVICES` calls each GPU that TensorFlow can use."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [listed.split(",")[place].strip() if listed else str(place) for place in survey().gpus]


def share_machine(sweep: Sweep, settings: Settings) -> dict[str, Any]:
    """The sweep's `workers` and `cpu_threads`."""
    options, launcher = sweep.options, sweep.launcher
    if launcher and (jobs := HydraLauncher(launcher.plugin, launcher.keys).most_jobs):
        learns = options.method == "tpe" or options.prune
        return {"workers": min(options.workers or (_SEARCH_JOBS if learns else jobs), sweep.size)}
    cores, ranks = len(usable_cores()), settings.ranks or 1
    threads = settings.cpu_threads if settings.cpu_threads >= 0 else cores + settings.cpu_threads
    gpus = [] if settings.device == "cpu" else visible_gpus()
    for doubt in [] if settings.device == "cpu" else survey().doubts:
        logger.warning("%s", doubt)  # A trial's own warning goes only to its log.
    if settings.device == "cpu" or (settings.device == "auto" and not gpus):
        room = cores // (max(threads, 1) * ranks)
    else:
        room = len(gpus) if settings.device == "auto" and ranks == 1 else 1
    workers = min(options.workers or max(room, 1), sweep.size)
    return {"workers": workers, "cpu_threads": max(cores // (workers * ranks), 1)}
