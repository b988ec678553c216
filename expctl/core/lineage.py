"""What a model remembers of how it came to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Origin = Literal["network", "svd", "other", "unknown"]
"""What made a model's graph. `other` is `edit` or an import; format 1 did not say."""


@dataclass(frozen=True)
class TrainedOn:
    """The records of one file that a model was trained on."""

    content: str | None
    """The hash of the file. None if it is not known."""
    data_set: str = "train"
    holdout: Mapping[str, float] = field(default_factory=dict)
    """The fractions that were held out; empty if the data set was the whole file."""
    split: Mapping[str, Any] = field(default_factory=dict)
    """The keys of `reader.split`."""
    records: int | None = None
    """The number of records in the whole file."""
    streams: tuple[str, ...] = ()
    marks: tuple[int, ...] = ()
    """Short hashes of those streams in some of the records, which tell other versions of a file."""
    file_name: str | None = None
    """The file's name, if the model's run tells it: for format 1, or a file edited in place."""
