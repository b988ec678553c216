"""The `reader` section: the keys that all formats share, and those that each one brings."""

import codecs
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, NonNegativeInt, create_model, field_validator

from expctl.core.errors import suggestion
from expctl.core.options import FilePath, Fraction, Options
from expctl.data.encoders import optional_encoders
from expctl.data.formats import FORMATS
from expctl.data.keys import ArrayKeys, StreamKeys, one_error
from expctl.data.splits.options import SplitOptions


def _joined(base: type[Options], classes: Iterable[type[Options]]) -> type[Options]:
    """One class with the keys of all, so that help, schema and spelling hints know them.

    `Source.problems` refuses the keys that the format in use does not have.
    """
    fields: dict[str, Any] = {}
    for keys in classes:
        for name, field in keys.model_fields.items():
            if name not in base.model_fields and name not in fields:
                if field.is_required():
                    fields[name] = (Any, Field(default=None, description=field.description))
                else:
                    fields[name] = (field.annotation, field)
    return create_model("FormatKeys", __base__=base, **fields)


if TYPE_CHECKING:
    _ReaderKeys = Options
    _StreamKeys = ArrayKeys
else:
    _ReaderKeys = _joined(Options, (kind.reader_keys for kind in FORMATS.values()))
    _KINDS = (*FORMATS.values(), *optional_encoders().values())
    _StreamKeys = _joined(StreamKeys, (kind.stream_keys for kind in _KINDS))


Location = Annotated[
    FilePath | dict[str, FilePath], one_error("one path, or a mapping of names to paths")
]


class StreamOptions(_StreamKeys):
    """One input of the network."""


class ReaderOptions(_ReaderKeys):
    """Where the data is and how to read it."""

    format: str | None = Field(default=None, json_schema_extra={"examples": list(FORMATS)})
    """csv, parquet, json, excel, npz, idx, image, audio, text, uci, ctf, cbf or htk.

    Default: by each file's suffix.
    """
    files: dict[str, Location] = {}
    """Named data sets, such as `train`, `validation` and `test`."""
    encoding: str = "utf-8"
    """Of text files, such as `cp1252`, `latin-1`, `utf-16` or `shift_jis`."""
    holdout: dict[str, Fraction] = {}
    """Data sets carved out of `train`, as fractions: `{validation: 0.1}`."""
    split: SplitOptions = SplitOptions()
    """Which records fall to which of them."""
    shuffle: bool = True
    """Train on the records in a new order on each pass; false keeps file order."""
    bucket: bool = False
    """Make shuffled minibatches of sequences of like length."""
    max_errors: NonNegativeInt = 0
    """Malformed records to skip in each file; the first ten are named. One more fails the run."""
    streams: dict[str, StreamOptions] = {}
    """The network's inputs, by name."""

    @property
    def fractions(self) -> dict[str, float]:
        """The fractions of `holdout` that `split` does not replace."""
        if self.split.names_data_sets:
            return {}
        return {n: f for n, f in self.holdout.items() if n != "test" or not self.split.folds}

    @property
    def held_out(self) -> tuple[str, ...]:
        """The data sets that are carved out of `train`, but for those that a column names."""
        return (*self.fractions, *(["test"] if self.split.folds else []))

    def origin(self, data_set: str) -> str:
        """The entry of `files` that holds a data set."""
        if data_set == "test" and self.split.folds:
            return "train"
        carved = data_set in self.held_out or self.split.names_data_sets
        return "train" if carved and data_set not in self.files else data_set

    def is_part(self, data_set: str) -> bool:
        """Whether a data set is only some of the records of its file."""
        divided = bool(self.held_out) or self.split.names_data_sets
        return divided and self.origin(data_set) == "train"

    @property
    def window_time(self) -> str | int | None:
        """The column by which the rows of windows are ordered."""
        time = self.split.time
        return None if time is True or dict(self)["window"] is None else time

    def undivided(self) -> Self:
        """The same reader, with all of its file in `train`."""
        whole = SplitOptions(group=self.split.group, time=self.window_time)
        return self.model_copy(update={"holdout": {}, "split": whole})

    @field_validator("files", "holdout", "split", "streams", mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        """A null entry removes an inherited one."""
        if isinstance(value, dict):
            return {name: entry for name, entry in value.items() if entry is not None}
        return {} if value is None else value

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            known = ", ".join(FORMATS)
            raise ValueError(f"{name} is none of {known}{suggestion(name, FORMATS)}")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError(f"{name} is no text encoding; try cp1252 or utf-16") from None
        return codecs.lookup(name).name

    @field_validator("holdout")
    @classmethod
    def _leaves_some(cls, fractions: dict[str, float]) -> dict[str, float]:
        if "train" in fractions:
            raise ValueError("train is what the fractions leave; name only the other data sets")
        if sum(fractions.values()) >= 1:
            raise ValueError("the fractions add up to 1 or more, which leaves nothing to train on")
        return {name: fraction for name, fraction in fractions.items() if fraction}
