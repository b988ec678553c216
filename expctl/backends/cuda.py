"""What NVIDIA's driver and libraries say of themselves. Asking loads no TensorFlow.

`nvidia-smi` is no substitute: it ignores `CUDA_VISIBLE_DEVICES`, and orders the cards otherwise.
"""

import ctypes
from dataclasses import dataclass
from functools import cache

from expctl.backends.hardware import Gpu

_CUDNN = "libcudnn.so.9"
_LIBRARIES = (
    *("libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libcufft.so.11"),
    *("libcusolver.so.11", "libcusparse.so.12", _CUDNN),
)
"""TensorFlow uses no GPU unless it can load all of these."""
_NO_CARD = ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY")
_MAJOR, _MINOR = 75, 76
"""The driver's numbers for the two parts of a card's compute capability."""


@dataclass(frozen=True)
class Driver:
    cuda: str | None = None
    """The newest CUDA that the driver runs; None if there is no driver."""
    cards: tuple[Gpu, ...] = ()
    """Those that this process may use. TensorFlow may not be able to."""
    error: str | None = None
    """The name of the error with which the driver failed to start."""


class _DriverError(Exception):
    """A call of the driver has failed."""


@cache
def driver() -> Driver:
    """Ask the driver. That takes none of a card's memory."""
    if (library := _loaded("libcuda.so.1")) is None:
        return Driver()

    def call(function: str, *arguments: object) -> None:
        if code := getattr(library, function)(*arguments):
            name = ctypes.c_char_p()
            library.cuGetErrorName(code, ctypes.pointer(name))
            raise _DriverError(name.value.decode() if name.value else f"error {code}")

    def number(function: str, *arguments: int) -> int:
        call(function, ctypes.pointer(answer := ctypes.c_int()), *arguments)
        return answer.value

    def card(index: int) -> Gpu:
        device = number("cuDeviceGet", index)
        call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), device)
        call("cuDeviceTotalMem_v2", ctypes.pointer(memory := ctypes.c_size_t()), device)
        major, minor = (number("cuDeviceGetAttribute", part, device) for part in (_MAJOR, _MINOR))
        return Gpu(index, name.value.decode(errors="replace"), f"{major}.{minor}", memory.value)

    cuda = None
    try:
        major, minor = divmod(number("cuDriverGetVersion") // 10, 100)
        cuda = f"{major}.{minor}"
        call("cuInit", 0)
        return Driver(cuda, tuple(map(card, range(number("cuDeviceGetCount")))))
    except _DriverError as error:
        return Driver(cuda, error=None if str(error) in _NO_CARD else str(error))


def missing_libraries() -> list[str]:
    """Ask once TensorFlow has looked for GPUs: it has then loaded those of pip's packages too."""
    return [name for name in _LIBRARIES if _loaded(name) is None]


def cudnn_version() -> tuple[int, int] | None:
    """The version that TensorFlow has loaded, once it has looked for GPUs."""
    if (library := _loaded(_CUDNN)) is None:
        return None
    return divmod(int(library.cudnnGetVersion()) // 100, 100)


def _loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
