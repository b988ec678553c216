"""The `reader.split` section."""

from pydantic import Field

from expctl.core.options import Options

DEFAULT_SEED = 1


class SplitOptions(Options):
    """Which records fall to which data set of `holdout`."""

    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Decides the split. Default: that of the model's own training on this file, or else 1."""
