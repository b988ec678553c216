"""Why a device does not work, and what to do about it, in place of its libraries' own words."""

import re
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from expctl.backends import cuda
from expctl.backends.hardware import Gpu
from expctl.core.errors import ExpctlError

SMALLER_MINIBATCH = (
    "Use a smaller minibatch_size; with sgd.accumulate, several small minibatches make the same "
    "update as a large one."
)
_NO_GPU_MEMORY = re.compile(
    r"CUDA_ERROR_OUT_OF_MEMORY|Dst tensor is not initialized|(?:CUBLAS|CUDNN)_STATUS_\w*ALLOC"
    r"|(?:CUDA|cuda|GPU).*out of memory"
)
_NO_COMPILER = {
    "libdevice": re.compile(r"libdevice not found|Can't find libdevice"),
    "ptxas": re.compile(
        r"No PTX compilation provider|Failed to launch ptxas|Couldn't (?:invoke|get|find).*ptxas"
        r"|ptxas too old"
    ),
}
_IN_CUDNN = re.compile(r"(?i)cudnn|\bDNN\b|convolution algorithm|no kernel image")
_IN_KERNEL = re.compile(r"CUDA_ERROR_\w*(?:PTX|INVALID_HANDLE|NO_BINARY)|no kernel image|ptxas")


def why_no_gpu() -> str | None:
    """Why TensorFlow has found no GPU; None if this process has been given none."""
    driver = cuda.driver()
    if driver.error:
        return (
            f"NVIDIA's driver does not start: {driver.error}. If it was just updated, restart "
            "the machine; or set device=cpu."
        )
    if not driver.cards:
        return None
    cannot = f"TensorFlow cannot use this host's {driver.cards[0].name}"
    if missing := cuda.missing_libraries():
        lacks = f"it finds no {', '.join(missing)}"
        return f"{cannot}: {lacks}. Install expctl with its gpu extra, or set device=cpu."
    return f"{cannot}. TF_CPP_MIN_LOG_LEVEL=0 shows its reason; or set device=cpu."


def doubt(gpu: Gpu) -> str | None:
    """What is known to go wrong on this card with the libraries that are loaded."""
    return _too_old(gpu) or _too_new(gpu)


def _too_old(gpu: Gpu) -> str | None:
    if _capability(gpu) < 7.5 and (cudnn := cuda.cudnn_version()) and cudnn >= (9, 11):
        return (
            f"The {gpu.name} has compute capability {gpu.capability}, and cuDNN "
            f"{cudnn[0]}.{cudnn[1]} needs 7.5, so convolutions fail. Install the last cuDNN for "
            "it: pip install 'nvidia-cudnn-cu12<9.11'"
        )
    return None


def _too_new(gpu: Gpu) -> str | None:
    if _capability(gpu) >= 10:
        return (
            f"The {gpu.name} has compute capability {gpu.capability}, and TensorFlow's wheel has "
            "code for cards up to 9.0. The driver compiles some, which can take half an hour or "
            "fail. Use a TensorFlow that was built for this card, another card, or device=cpu."
        )
    return None


def _capability(gpu: Gpu) -> float:
    return float(gpu.capability.replace("?", "nan"))


def explanation(message: str) -> str | None:
    """What an error of TensorFlow's with this message means, if the machine is its cause."""
    if _NO_GPU_MEMORY.search(message):
        cause = "The GPU ran out of memory; nvidia-smi shows what else is using it."
        return f"{cause} {SMALLER_MINIBATCH}"
    for part, words in _NO_COMPILER.items():
        if words.search(message):
            return f"XLA compiles for the GPU with CUDA's {part}, and finds none to use. {_nvcc()}"
    for fault, words in ((_too_old, _IN_CUDNN), (_too_new, _IN_KERNEL)):
        if said := next((line for line in message.splitlines()[::-1] if words.search(line)), None):
            for known in filter(None, map(fault, cuda.driver().cards)):
                return f"{known}\nTensorFlow says: {said.strip():.300}"
    return None


def _nvcc() -> str:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    for folder in (Path(each, "nvidia", "cuda_nvcc") for each in packages):
        if (folder / "bin" / "ptxas").exists():
            return f"Show it pip's copy: export XLA_FLAGS=--xla_gpu_cuda_data_dir={folder}"
    return "Install it: pip install nvidia-cuda-nvcc-cu12"


@contextmanager
def explained_errors() -> Iterator[None]:
    """Within the block, TensorFlow's errors that the machine causes become `ExpctlError`s."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("tensorflow.") and (known := explanation(str(error))):
            raise ExpctlError(known) from error
        raise
