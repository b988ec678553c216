"""Stands in for NVIDIA's driver and libraries, with the calls and codes of CUDA's driver API."""

from types import SimpleNamespace

from expctl.backends import cuda, survey

V100, A100 = ("Tesla V100-SXM2-16GB", 7, 0), ("NVIDIA A100-SXM4-40GB", 8, 0)
T4, RTX5090 = ("Tesla T4", 7, 5), ("NVIDIA GeForce RTX 5090", 12, 0)
_ERRORS = {100: b"CUDA_ERROR_NO_DEVICE", 803: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}


def _put(pointer, value):
    pointer.contents.value = value
    return 0


def install(monkeypatch, *cards, cudnn=91002, fails=None):
    """A driver with these cards. With `cudnn=None`, no other library is there."""
    library = SimpleNamespace(
        cuDriverGetVersion=lambda version: _put(version, 12080),
        cuInit=lambda _flags: fails or (0 if cards else 100),
        cuGetErrorName=lambda code, name: _put(name, _ERRORS[code]),
        cuDeviceGetCount=lambda count: _put(count, len(cards)),
        cuDeviceGet=_put,
        cuDeviceGetName=lambda text, _size, n: setattr(text, "value", cards[n][0].encode()),
        cuDeviceTotalMem_v2=lambda size, _n: _put(size, 2**34),
        cuDeviceGetAttribute=lambda value, which, n: _put(value, cards[n][{75: 1, 76: 2}[which]]),
        cudnnGetVersion=lambda: cudnn,
    )
    monkeypatch.setattr(cuda, "_loaded", lambda n: library if cudnn or "cuda.so" in n else None)
    monkeypatch.setattr(cuda, "driver", getattr(cuda.driver, "__wrapped__", cuda.driver))


def usable(monkeypatch, listed):
    """Has a sweep find that TensorFlow can use all that `CUDA_VISIBLE_DEVICES` lists."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    found = survey.Survey(dict.fromkeys(range(len(listed.split(",")) if listed else 0)))
    monkeypatch.setattr("expctl.sweeps.workers.placement.survey", lambda: found)
