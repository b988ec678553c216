"""Neural-network experiments from one YAML file."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from expctl.api import (
        Epoch,
        ExpctlError,
        Generated,
        Model,
        Refusal,
        Result,
        Run,
        load_model,
        load_run,
        run,
    )
    from expctl.plugin_files import load_plugin

__all__ = [
    "Epoch",
    "ExpctlError",
    "Generated",
    "Model",
    "Refusal",
    "Result",
    "Run",
    "load_model",
    "load_plugin",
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
        if name == "load_plugin":  # It comes before the API, whose import fixes the config's keys.
            from expctl.plugin_files import load_plugin

            return load_plugin
        from expctl import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__


def _load_inherited_plugins() -> None:
    """A rank or a sweep's worker loads the plugin files of the process that started it."""
    if inherited := os.environ.pop("EXPCTL_INHERITED_PLUGINS", None):
        import json

        from expctl.plugin_files import load_as_before

        load_as_before(json.loads(inherited))


_load_inherited_plugins()
