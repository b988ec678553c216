"""Neural-network experiments from one YAML file."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from expctl.api import (
        Epoch,
        ExpctlError,
        Model,
        Refusal,
        Result,
        Run,
        load_model,
        load_run,
        run,
    )

__all__ = [
    "Epoch",
    "ExpctlError",
    "Model",
    "Refusal",
    "Result",
    "Run",
    "load_model",
    "load_run",
    "run",
]

_USE_WSL2 = "expctl needs Linux or macOS. On Windows, install and run it in WSL2 (`wsl --install`)."

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'expctl' has no attribute {name!r}")
        if sys.platform == "win32":
            raise ImportError(_USE_WSL2)
        from expctl import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
