"""Threads, determinism and the choice of a device."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from expctl.backends import advice, cuda
from expctl.backends.hardware import Gpu, Hardware
from expctl.backends.process import undo
from expctl.backends.tf.private import is_deterministic, set_deterministic
from expctl.backends.tf.sums import keep_sums_apart
from expctl.core.cores import usable_cores
from expctl.core.errors import Refusal
from expctl.core.settings import Settings
from expctl.core.streams import Array

logger = logging.getLogger(__name__)

_OWN_POOLS = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_SHARED_FROM = 2**18
"""Bytes. Smaller arrays are copied faster than they are shared."""


def choose_gpu(device: str | int, gpus: Sequence[Gpu], local_rank: int) -> int | None:
    """The GPU that `device` means for a rank: with `auto`, a host's ranks take them in turn."""
    if isinstance(device, str):
        return local_rank % len(gpus) if device == "auto" and gpus else None
    if device >= len(gpus):
        listed = "; ".join(["cpu", *map(str, gpus)])
        raise Refusal.of("device", f"there is no GPU {device}; the devices are: {listed}")
    return device


def configure(settings: Settings, threads: int, local_rank: int) -> Hardware:
    physical = tf.config.list_physical_devices("GPU")
    gpus = tuple(usable_gpus().values())
    if not gpus and settings.device != "cpu" and (reason := advice.why_no_gpu()):
        logger.warning("%s", reason)
    chosen = choose_gpu(settings.device, gpus, local_rank)
    # Read at the first op. Without it, a session could not have a pool of its own size.
    if _OWN_POOLS not in os.environ:
        os.environ[_OWN_POOLS] = "1"
        undo.callback(os.environ.pop, _OWN_POOLS, None)
    if chosen is not None and (doubt := advice.doubt(gpus[chosen])):
        logger.warning("%s", doubt)
    with suppress(RuntimeError):  # Too late, in a process that has already computed something.
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(min(threads, 2))
        tf.config.set_visible_devices([] if chosen is None else [physical[chosen]], "GPU")
        if chosen is not None:
            tf.config.experimental.set_memory_growth(physical[chosen], True)
    # TensorFloat-32 would round `float` products to 10 bits, which is what `mixed` is for.
    if tf.config.experimental.tensor_float_32_execution_enabled():
        tf.config.experimental.enable_tensor_float_32_execution(False)
        undo.callback(tf.config.experimental.enable_tensor_float_32_execution, True)
    keep_sums_apart()
    if is_deterministic() != settings.deterministic:
        set_deterministic(settings.deterministic)
        undo.callback(set_deterministic, not settings.deterministic)
    visible = tf.config.get_visible_devices("GPU")
    in_use = physical.index(visible[0]) if visible else None
    fixed = tf.config.threading.get_intra_op_parallelism_threads()
    if (fixed, in_use) != (threads, chosen) and (settings.cpu_threads or settings.device != "auto"):
        logger.warning(
            "TensorFlow is already running in this process, and keeps its threads and device."
        )
    return Hardware(tf.__version__, fixed or threads, in_use, gpus)


def on_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def cpu_threads() -> int:
    """Among how many threads a function's work is shared. One thread feeds a GPU."""
    fixed = int(tf.config.threading.get_intra_op_parallelism_threads())
    return 1 if on_gpu() else fixed or len(usable_cores())


def device_name() -> str:
    """TensorFlow's name for the device. Only the chosen GPU is visible, so it is the first."""
    return "/GPU:0" if on_gpu() else "/CPU:0"


def on_device(arrays: Mapping[str, Array]) -> dict[str, tf.Tensor]:
    with tf.device(device_name()):
        return {name: _tensor(array) for name, array in arrays.items()}


def _tensor(array: Array) -> tf.Tensor:
    """A large array that is aligned as TensorFlow needs shares its memory, and is not copied."""
    if array.nbytes < _SHARED_FROM or array.ctypes.data % 64 or not array.flags.c_contiguous:
        return tf.constant(array)
    # DLPack cannot mark memory as read-only, but TensorFlow never writes to what it does not own.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    alias = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return tf.identity(tf.experimental.dlpack.from_dlpack(alias.__dlpack__()))


def half_type() -> tf.DType:
    """The type of products under `precision: mixed`. GPUs before Ampere have no fast bfloat16."""
    details = [
        tf.config.experimental.get_device_details(d) for d in tf.config.get_visible_devices("GPU")
    ]
    old = any(each.get("compute_capability", (8, 0)) < (8, 0) for each in details)
    return tf.float16 if old else tf.bfloat16


def usable_gpus() -> dict[int, Gpu]:
    """TensorFlow's GPUs, by their places among the driver's cards."""
    found = {}
    for index, device in enumerate(tf.config.list_physical_devices("GPU")):
        details, place = tf.config.experimental.get_device_details(device), device.name.split(":")
        name = details.get("device_name", device.name)
        capability = ".".join(map(str, details.get("compute_capability", "?")))
        sizes = (card.memory_bytes for card in cuda.driver().cards if card.name == name)
        found[int(place[-1])] = Gpu(index, name, capability, next(sizes, None))
    return found
