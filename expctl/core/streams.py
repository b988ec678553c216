"""A stream as data sets, graphs and model files all know it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]

VALIDATION = "validation"
"""The data set that training scores after each epoch."""

MAX_ELEMENTS = 2**31 - 1
"""The most elements in one sample."""

DEFAULT_AXIS = "steps"
"""The sequence axis of streams that say `sequence: true`."""

Role = Literal["input", "target"]
"""What a network does with a stream: predict from it, or compare its predictions with it."""


@dataclass(frozen=True)
class Stream:
    """One input of a network, with whatever was learned about it from the training data."""

    shape: Shape | None
    """The shape of one sample; None until a reader has scanned its file."""
    sparse: bool = False
    axis: str | None = None
    """The sequence axis, or None for one sample per record."""
    labels: tuple[str, ...] | None = None
    """The name of each element of a one-hot sample: classes, or a vocabulary."""
    encoding: Mapping[str, Any] = field(default_factory=dict)
    """What else its encoder has learned, as JSON."""
    read_as: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """How training read it, as JSON.

    That is its `name` then, its `encoder`, the `reader`'s keys with no paths, the training file's
    `suffix`, and any `plugins` and keys of other `files` that reading it needs.
    """
