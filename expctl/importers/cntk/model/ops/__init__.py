"""What each of CNTK's functions becomes. Importing the modules registers their converters."""

from expctl.importers.cntk.model.ops import (
    convolution,
    elementwise,
    normalization,
    pooling,
    products,
    rnn_stack,
    sequences,
    shapes,
)
from expctl.importers.cntk.model.ops.registry import CONVERTERS, Call

__all__ = [
    "CONVERTERS",
    "Call",
    "convolution",
    "elementwise",
    "normalization",
    "pooling",
    "products",
    "rnn_stack",
    "sequences",
    "shapes",
]
