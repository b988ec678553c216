"""What CNTK's standard functions mean, under their names and with their arguments' names."""

from expctl.importers.cntk.library import (
    arrays,
    core,
    images,
    layers,
    leaves,
    lstmp,
    recurrent,
    sequences,
)
from expctl.importers.cntk.library.values import LIBRARY

__all__ = [
    "LIBRARY",
    "arrays",
    "core",
    "images",
    "layers",
    "leaves",
    "lstmp",
    "recurrent",
    "sequences",
]
