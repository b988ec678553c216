"""Neural-network experiments from one YAML file."""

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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The API loads on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'expctl' has no attribute {name!r}")
        from expctl import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
