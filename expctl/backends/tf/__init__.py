"""The TensorFlow backend. Importing any module in it loads TensorFlow."""

import gc
import os
import sys


def _load_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # oneDNN's convolutions are much faster, but TensorFlow leaves it off on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # TensorFlow imports Keras only to register its classes, and goes on if that import fails.
    # Keras is not used here, and with the collector it would double the time to start.
    blocked = sys.modules.setdefault("keras.src.optimizers", None) is None  # type: ignore[arg-type]
    collecting = gc.isenabled()
    gc.disable()
    try:
        import tensorflow  # noqa: F401
    finally:
        if blocked:
            del sys.modules["keras.src.optimizers"]
        if collecting:
            gc.freeze()
            gc.enable()


if "tensorflow" not in sys.modules:
    _load_tensorflow()
