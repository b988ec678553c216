"""The TensorFlow backend. Importing any module in it loads TensorFlow."""

import gc
import os
import sys

from expctl.backends.process import undo


def _load_tensorflow() -> None:
    environment = dict(os.environ)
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
            if not gc.get_freeze_count():
                gc.freeze()
                undo.callback(gc.unfreeze)
            gc.enable()
        # The import sets variables of its own too, which the caller's child processes would get.
        for name, value in os.environ.items():
            if name not in environment:
                undo.callback(os.environ.pop, name, None)
            elif value != environment[name]:
                undo.callback(os.environ.update, {name: environment[name]})


if "tensorflow" not in sys.modules:
    _load_tensorflow()
